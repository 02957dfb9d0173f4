import { Injectable } from '@nestjs/common';
import { type EntityManager, Raw } from 'typeorm';
import { Subscription } from './subscription.entity.js';

@Injectable()
export class BillingService {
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
