import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Client } from './client.js';
import type { Comparison } from './comparisons.js';
import { timeInterleaved, type Side } from './timing.js';
import { smallHandler } from './workloads.js';

const REQUESTS = 20;

/** The same requests to two processes, one with the module installed and in use, and one without it. */
export function withAgainstWithout(method: 'GET' | 'POST', path: string): Comparison {
  return {
    concurrent: true,
    async measure(app) {
      await app.load(smallHandler);
      const stops: (() => Promise<unknown>)[] = [];
      const side = async (installed: boolean): Promise<Side> => {
        const child = fork(new URL('server.js', import.meta.url), [
          JSON.stringify([app.database, installed]),
        ]);
        const client = new Client(((await once(child, 'message')) as [string])[0]);
        stops.push(() => {
          client.close();
          child.disconnect();
          return once(child, 'exit');
        });
        const requests = async (): Promise<void> => {
          for (let sent = 0; sent < REQUESTS; sent++) await client.send(method, path);
        };
        return () => Promise.resolve(requests);
      };
      try {
        return await timeInterleaved(await side(true), await side(false), { warmUp: 5000 });
      } finally {
        await Promise.all(stops.map((stop) => stop()));
      }
    },
  };
}
