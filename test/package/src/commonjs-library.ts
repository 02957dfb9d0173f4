import { deepEqual, equal, ok } from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { Test } from '@nestjs/testing';
import { TypeOrmModule } from '@nestjs/typeorm';
import * as plannable from 'nestjs-plannable';
import * as client from 'nestjs-plannable/client';
import type { DataSourceOptions } from 'typeorm';
import { Alerts, Pager, required } from './library.cjs';

const imported = { ...plannable, ...client };

export function expectSameExports(): void {
  for (const [name, value] of Object.entries(imported)) equal(Reflect.get(required, name), value, name);
}

/** The library's decorators, injections and errors work with the module that the app imports. */
export async function expectLibraryToWork(database: DataSourceOptions): Promise<void> {
  const module = await Test.createTestingModule({
    imports: [
      TypeOrmModule.forRoot(database),
      imported.PlannableModule.forRoot({
        secret: 'a test secret that is long enough to pass',
        caller: () => 'ada',
      }),
    ],
    providers: [Alerts, Pager],
  }).compile();
  await module.init();
  const { context, planner, events, deadLetters } = module.get(Alerts);
  const { paged } = module.get(Pager);
  const asAda = { caller: 'ada' };

  equal(context, module.get(imported.PlanContext));
  equal(planner, module.get(imported.Planner));
  equal(events, module.get(imported.PlanEvents));
  equal(deadLetters, module.get(imported.DeadLetters));

  const plan = await planner.preview('alert', [false], asAda);
  deepEqual(
    [plan.status, ...plan.validation.map(({ code }) => code), ...plan.effects.map(({ type }) => type)],
    ['ready', 'night', 'paged'],
  );
  equal(paged.length, 0);
  await planner.execute(plan.plan_id!, asAda);
  for (let polls = 0; paged.length === 0 && polls < 1000; polls++) await setTimeout(20);
  deepEqual(paged, ['grace']);

  const { validation } = await planner.preview('alert', [true], asAda);
  ok(
    validation.some(({ code }) => code === 'effect_not_serializable'),
    JSON.stringify(validation),
  );

  const refusal: unknown = await planner.revoke(plan.plan_id!, asAda).catch((error: unknown) => error);
  class Subclass extends required.PlanError {}
  deepEqual(
    [imported.PlanError, required.PlanError, required.ClientError, Subclass].map(
      (type) => refusal instanceof type,
    ),
    [true, true, false, false],
  );
  ok(new required.ClientError('No answer.', { code: 'no_response' }) instanceof imported.ClientError);
  await module.close();
}
