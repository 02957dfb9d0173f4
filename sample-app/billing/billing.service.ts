import { Injectable } from '@nestjs/common';
import { type EntityManager, Raw } from 'typeorm';
import { PaymentsService } from '../payments/payments.service.js';
import { Subscription } from './subscription.entity.js';

const SEAT_PRICE_CENTS = 1200;

export interface SeatPurchase {
  readonly seatLimit: number;
  readonly cents: number;
  readonly chargeId: string;
}

@Injectable()
export class BillingService {
  constructor(private readonly payments: PaymentsService) {}

  /** The charge comes after the write, so that a write that fails costs nothing. */
  async buySeats(manager: EntityManager, teamId: number, seats: number): Promise<SeatPurchase> {
    const subscription = await manager.findOneOrFail(Subscription, {
      select: { id: true, seatLimit: true },
      where: { teamId },
      lock: { mode: 'pessimistic_write' },
    });
    const seatLimit = subscription.seatLimit + seats;
    await manager.update(Subscription, subscription.id, { seatLimit });
    const charge = await this.payments.charge(teamId, seats * SEAT_PRICE_CENTS);
    return { seatLimit, cents: charge.cents, chargeId: charge.id };
  }

  async freeSeats(manager: EntityManager, teamId: number): Promise<number> {
    const { seatLimit, seatsUsed } = await manager.findOneOrFail(Subscription, {
      select: { seatLimit: true, seatsUsed: true },
      where: { teamId },
    });
    return seatLimit - seatsUsed;
  }

  /** False when none is left. One statement checks and takes, so two requests cannot share the last seat. */
  async takeSeat(manager: EntityManager, teamId: number): Promise<boolean> {
    const withFreeSeat = { teamId, seatsUsed: Raw((seatsUsed) => `${seatsUsed} < seat_limit`) };
    const { affected } = await manager.increment(Subscription, withFreeSeat, 'seatsUsed', 1);
    return affected === 1;
  }

  async maxProjectQuotaGb(manager: EntityManager, teamId: number): Promise<number> {
    const subscription = await manager.findOneOrFail(Subscription, {
      select: { maxProjectQuotaGb: true },
      where: { teamId },
    });
    return subscription.maxProjectQuotaGb;
  }
}
