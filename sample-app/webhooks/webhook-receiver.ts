import { Injectable } from '@nestjs/common';
import type { IncomingMessage } from 'node:http';
import { json } from 'node:stream/consumers';
import { Settings } from '../settings.js';
import { type Answer, StubServer } from '../stub-server.js';

export interface ReceivedWebhook {
  readonly idempotencyKey: string | undefined;
  readonly body: unknown;
}

/** Plays the customer's endpoint when there is no WEBHOOK_URL. A POST is recorded, and a GET lists them. */
@Injectable()
export class WebhookReceiver extends StubServer {
  readonly received: ReceivedWebhook[] = [];

  constructor(settings: Settings) {
    super(settings.webhookUrl);
  }

  protected async answer(request: IncomingMessage): Promise<Answer> {
    if (request.method !== 'POST') return [200, this.received];
    const idempotencyKey = request.headersDistinct['idempotency-key']?.[0];
    this.received.push({ idempotencyKey, body: await json(request) });
    return [204];
  }
}
