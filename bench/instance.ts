import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { BenchApp } from './app.js';
import { Client } from './client.js';

/** The app in another process, on the same database. */
export interface Instance {
  readonly client: Client;
  stop(): Promise<unknown>;
}

export async function startInstance(
  { database }: BenchApp,
  installed: boolean,
  workload: 'smallHandler' | 'wideStatement' = 'smallHandler',
): Promise<Instance> {
  const child = fork(new URL('server.js', import.meta.url), [
    JSON.stringify([database, installed, workload]),
  ]);
  const [url] = (await once(child, 'message')) as [string];
  const client = new Client(url);
  return {
    client,
    stop() {
      client.close();
      child.disconnect();
      return once(child, 'exit');
    },
  };
}
