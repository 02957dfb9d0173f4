import { Injectable } from '@nestjs/common';
import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { json } from 'node:stream/consumers';
import { Settings } from '../settings.js';
import { type Answer, StubServer } from '../stub-server.js';

export interface Charge {
  readonly id: string;
  readonly teamId: number;
  readonly cents: number;
}

/**
 * Plays the payment provider when there is no PAYMENTS_URL. `POST /charges` and `POST /refunds` both name the
 * charge by its Idempotency-Key, and a GET lists the charges.
 */
@Injectable()
export class PaymentStub extends StubServer {
  /** Every POST, repeats included. */
  readonly requests: Readonly<{ path: string | undefined; key: string }>[] = [];
  private readonly chargesByKey = new Map<string, Charge>();
  private readonly refundedKeys = new Set<string>();

  constructor(settings: Settings) {
    super(settings.paymentsUrl);
  }

  get charges(): (Charge & { refunded: boolean })[] {
    return [...this.chargesByKey].map(([key, charge]) => ({
      ...charge,
      refunded: this.refundedKeys.has(key),
    }));
  }

  clear(): void {
    this.requests.length = 0;
    this.chargesByKey.clear();
    this.refundedKeys.clear();
  }

  protected async answer(request: IncomingMessage): Promise<Answer> {
    if (request.method !== 'POST') return [200, this.charges];
    const key = request.headersDistinct['idempotency-key']?.[0];
    if (!key) return [400, { error: 'Send an Idempotency-Key header.' }];
    this.requests.push({ path: request.url, key });

    if (request.url === '/charges') return this.charge(key, (await json(request)) as Omit<Charge, 'id'>);
    if (request.url !== '/refunds') return [404, { error: 'Post to /charges or /refunds.' }];
    this.refundedKeys.add(key);
    return [200, { refunded: this.chargesByKey.has(key) }];
  }

  private charge(key: string, { teamId, cents }: Omit<Charge, 'id'>): Answer {
    if (![teamId, cents].every((value) => Number.isInteger(value) && value > 0)) {
      return [400, { error: 'Send teamId and cents as positive integers.' }];
    }
    // A refund can overtake a charge that timed out, and that charge must not go through afterwards.
    if (this.refundedKeys.has(key)) return [409, { error: 'This key was refunded. Use a new one.' }];
    const charge = this.chargesByKey.get(key) ?? {
      id: `ch_${randomUUID().replaceAll('-', '')}`,
      teamId,
      cents,
    };
    if (charge.teamId !== teamId || charge.cents !== cents) {
      return [409, { error: 'This key belongs to another charge. Use a new one.' }];
    }
    this.chargesByKey.set(key, charge);
    return [200, charge];
  }
}
