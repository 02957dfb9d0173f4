import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import type { Random } from './random.js';
import type { Tally } from './tally.js';

export interface Proxy {
  readonly url: string;
  /** Whether it cuts connections. */
  faulty: boolean;
  close(): void;
}

/** Stands in front of PostgreSQL and cuts connections, either before a message arrives or before its answer does. */
export async function startProxy(databaseUrl: string, random: Random, tally: Tally): Promise<Proxy> {
  const target = new URL(databaseUrl);

  function relay(client: Socket): void {
    const upstream = connect({ host: target.hostname, port: Number(target.port || 5432), noDelay: true });
    let executing = false;
    client.on('error', () => undefined).on('close', () => upstream.end());
    upstream.on('error', () => client.destroy()).on('end', () => client.end());
    upstream.on('data', (chunk) => client.destroyed || client.write(chunk));
    client.on('data', (chunk) => {
      executing ||= chunk.includes('INSERT INTO plannable.execution');
      const commits = chunk.includes('COMMIT\0');
      const place = commits ? (executing ? "an execution's COMMIT" : 'another COMMIT') : 'another statement';
      if (commits) executing = false;
      if (!proxy.faulty || random() >= (commits ? 0.08 : 0.003)) return void upstream.write(chunk);
      const arrives = random() < 0.5;
      tally.add(`cut ${arrives ? 'after' : 'before'} ${place}`);
      if (arrives) upstream.write(chunk);
      client.destroy();
    });
  }

  const server = createServer({ noDelay: true }, relay).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const url = new URL(target);
  url.host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const proxy: Proxy = { url: url.href, faulty: false, close: () => void server.close() };
  return proxy;
}
