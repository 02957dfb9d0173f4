import { Inject, Injectable } from '@nestjs/common';
import { SharedClass } from '../../plan/shared-class.js';
import type { DeadLetter } from '../../postgres/index.js';
import { Runtime } from '../runtime.js';

/** Lists and retries the effects that have used up their attempts. Put it behind your own admin guard. */
@Injectable()
@SharedClass('DeadLetters')
export class DeadLetters {
  constructor(@Inject(Runtime) private readonly runtime: Runtime) {}

  /** In the order of their ids. Pass the last id as `after` for the next page. */
  async list({ limit = 100, after }: Readonly<{ limit?: number; after?: string }> = {}): Promise<
    DeadLetter[]
  > {
    return (await this.runtime.start()).services.database.outbox.deadLetters(limit, after);
  }

  /** Gives a dead letter a fresh set of attempts, under the same idempotency key. False if there is no such letter. */
  async retry(id: string): Promise<boolean> {
    const { database, outboxWorker } = (await this.runtime.start()).services;
    const revived = await database.outbox.revive(id);
    if (revived) await outboxWorker.poll();
    return revived;
  }
}
