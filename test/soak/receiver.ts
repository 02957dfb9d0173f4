import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Message } from './checker.js';
import type { Random } from './random.js';
import type { Tally } from './tally.js';

export interface Receiver {
  readonly url: string;
  /** What it acted on, in order, whether or not the sender learnt of it. */
  readonly accepted: readonly Message[];
  faulty: boolean;
  close(): void;
}

/** The outside world. It refuses some messages, is slow to answer some, and hangs up on some after acting on them. */
export async function startReceiver(random: Random, tally: Tally): Promise<Receiver> {
  const accepted: Message[] = [];

  async function receive(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const message = (await json(request)) as Message;
    const luck = receiver.faulty ? random() : 1;
    if (luck < 0.1) {
      tally.add('receiver refused');
      return void response.writeHead(503).end();
    }
    accepted.push(message);
    if (luck < 0.15) {
      tally.add('receiver acted and hung up');
      return void response.destroy();
    }
    if (luck < 0.17) await sleep(random() * 1500);
    response.end(message.key);
  }

  const server = createServer(
    (request, response) => void receive(request, response).catch(() => response.destroy()),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const receiver: Receiver = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    accepted,
    faulty: true,
    close: () => server.close().closeAllConnections(),
  };
  return receiver;
}
