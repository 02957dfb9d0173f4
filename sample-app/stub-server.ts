import type { OnApplicationShutdown, OnModuleInit } from '@nestjs/common';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';

export type Answer = readonly [status: number, body?: object];

/** Plays an outside service on a loopback port, unless the app has been given the real one's URL. */
export abstract class StubServer implements OnModuleInit, OnApplicationShutdown {
  private readonly server = createServer((request, response) => {
    void this.answer(request)
      .catch(() => this.badBody)
      .then(([status, body]) =>
        response.writeHead(status, body && { 'content-type': 'application/json' }).end(JSON.stringify(body)),
      );
  });

  constructor(
    private readonly realUrl: string | undefined,
    /** The answer to a request whose body cannot be read. */
    private readonly badBody: Answer = [400, { error: 'Send a JSON object.' }],
  ) {}

  get url(): string {
    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  async onModuleInit(): Promise<void> {
    if (!this.realUrl) await once(this.server.listen(0, '127.0.0.1'), 'listening');
  }

  async onApplicationShutdown(): Promise<void> {
    if (this.server.listening) await once(this.server.close(), 'close');
  }

  protected abstract answer(request: IncomingMessage): Promise<Answer>;
}
