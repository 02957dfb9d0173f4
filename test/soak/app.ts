// One instance of the app under test. It sends its URL to its parent, and ends when the parent does.
import 'reflect-metadata';
import { Body, Controller, Injectable, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import { Effect, PlanContext, Plannable, PlannableModule } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import type { Transfer } from './checker.js';

const [databaseUrl, receiverUrl] = [process.env.DATABASE_URL, process.env.RECEIVER_URL];
process.on('disconnect', () => process.exit());

async function send(message: object): Promise<string> {
  const response = await fetch(receiverUrl!, { method: 'POST', body: JSON.stringify(message) });
  const text = await response.text();
  if (!response.ok) throw new Error(`The receiver answered ${response.status}.`);
  return text;
}

@Injectable()
class Outside {
  constructor(private readonly plan: PlanContext) {}

  @Effect()
  async notify(transfer: number, step: number): Promise<void> {
    await send({ kind: 'notice', key: this.plan.idempotencyKey, transfer, step });
  }

  @Effect({ inline: { placeholder: () => ({ id: 'charge_preview' }), compensate: 'refund' } })
  async charge(transfer: number): Promise<{ id: string }> {
    return { id: await send({ kind: 'charge', key: this.plan.idempotencyKey, transfer }) };
  }

  async refund(key: string): Promise<void> {
    await send({ kind: 'refund', key });
  }
}

@Controller()
class Transfers {
  constructor(
    private readonly dataSource: DataSource,
    private readonly outside: Outside,
  ) {}

  @Post('transfers')
  @Plannable({ operation: 'transfer' })
  async create(@Body() { id, from, to, amount, settled, charged }: Transfer): Promise<void> {
    const charge = charged ? (await this.outside.charge(id)).id : null;
    for (const [step, [account, change]] of [
      [from, -amount],
      [to, amount],
    ].entries()) {
      await this.dataSource.query(
        'INSERT INTO posting (transfer, account, amount, settled, charge) VALUES ($1, $2, $3, $4, $5)',
        [id, account, change, settled, charge],
      );
      if (settled)
        await this.dataSource.query('UPDATE account SET balance = balance + $2 WHERE id = $1', [
          account,
          change,
        ]);
      await this.outside.notify(id, step);
    }
  }
}

@Module({
  imports: [
    TypeOrmModule.forRoot({ type: 'postgres', url: databaseUrl, poolSize: 8, retryAttempts: 0 }),
    PlannableModule.forRoot({
      secret: 'a soak secret that is long enough to pass',
      caller: () => 'ada',
      delivery: { lease: 1000, pollInterval: 100, backoff: 20 },
    }),
  ],
  controllers: [Transfers],
  providers: [Outside],
})
class App {}

const app = await NestFactory.create(App, {
  logger: process.env.SOAK_LOGS ? ['error', 'warn'] : false,
  abortOnError: false,
});
await app.listen(0, '127.0.0.1');
process.send!(await app.getUrl());
