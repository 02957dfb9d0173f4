import { Injectable, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { Settings } from '../settings.js';

export interface ReceivedWebhook {
  readonly idempotencyKey: string | undefined;
  readonly body: unknown;
}

/** Plays the customer's endpoint when there is no WEBHOOK_URL. A POST is recorded, and a GET lists them. */
@Injectable()
export class WebhookReceiver implements OnModuleInit, OnApplicationShutdown {
  readonly received: ReceivedWebhook[] = [];
  private readonly server = createServer((request, response) => {
    this.answer(request, response).catch(() => response.writeHead(400).end());
  });

  constructor(private readonly settings: Settings) {}

  get url(): string {
    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  async onModuleInit(): Promise<void> {
    if (!this.settings.webhookUrl) await once(this.server.listen(0, '127.0.0.1'), 'listening');
  }

  async onApplicationShutdown(): Promise<void> {
    if (this.server.listening) await once(this.server.close(), 'close');
  }

  private async answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (request.method === 'POST') {
      const idempotencyKey = request.headersDistinct['idempotency-key']?.[0];
      this.received.push({ idempotencyKey, body: await json(request) });
      response.writeHead(204).end();
    } else {
      response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(this.received));
    }
  }
}
