import { Injectable } from '@nestjs/common';
import { Effect, PlanContext } from 'nestjs-plannable';
import { randomUUID } from 'node:crypto';
import { Settings } from '../settings.js';
import { type Charge, PaymentStub } from './payment-stub.js';

@Injectable()
export class PaymentsService {
  constructor(
    private readonly settings: Settings,
    private readonly stub: PaymentStub,
    private readonly plan: PlanContext,
  ) {}

  @Effect({
    type: 'card_charged',
    describe: (teamId: number, cents: number) => ({ teamId, cents }),
    inline: {
      placeholder: (teamId: number, cents: number): Charge => ({ id: 'ch_preview', teamId, cents }),
      compensate: 'refund',
    },
  })
  async charge(teamId: number, cents: number): Promise<Charge> {
    return (await this.post('charges', this.plan.idempotencyKey ?? randomUUID(), {
      teamId,
      cents,
    })) as Charge;
  }

  /** Goes by the charge's key, because after a crash nobody knows its id, or whether it was made. */
  async refund(chargeKey: string): Promise<void> {
    await this.post('refunds', chargeKey, {});
  }

  private async post(resource: string, key: string, body: object): Promise<unknown> {
    const response = await fetch(`${this.settings.paymentsUrl ?? this.stub.url}/${resource}`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'idempotency-key': key },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(10_000),
    });
    if (response.ok) return response.json();
    await response.body?.cancel();
    throw new Error(`The payment provider answered ${response.status} to POST /${resource}.`);
  }
}
