import { Injectable } from '@nestjs/common';
import { Effect, PlanContext } from 'nestjs-plannable';
import { randomUUID } from 'node:crypto';
import { Settings } from '../settings.js';
import { WebhookReceiver } from './webhook-receiver.js';

type EventData = Record<string, string | number>;

@Injectable()
export class WebhooksService {
  constructor(
    private readonly settings: Settings,
    private readonly receiver: WebhookReceiver,
    private readonly plan: PlanContext,
  ) {}

  @Effect({ type: 'webhook_queued', describe: (event: string, data: EventData) => ({ event, data }) })
  async publish(event: string, data: EventData): Promise<void> {
    const response = await fetch(this.settings.webhookUrl ?? this.receiver.url, {
      method: 'POST',
      headers: {
        'content-type': 'application/json',
        'idempotency-key': this.plan.idempotencyKey ?? randomUUID(),
      },
      body: JSON.stringify({ event, data }),
      signal: AbortSignal.timeout(10_000),
    });
    await response.body?.cancel();
    if (!response.ok) throw new Error(`The receiver of the ${event} webhook answered ${response.status}.`);
  }
}
