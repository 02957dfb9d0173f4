import { deepEqual, doesNotMatch, equal, match } from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import type { INestApplication } from '@nestjs/common';
import type { ChangeGroup, Execution, Plan } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { Closure, Mailer, Member, Team } from './app.js';

const EMAILS = ['ada@example.com', 'grace@example.com'];
const CHANGES = ['closure insert 1 direct', 'member delete 2 cascade', 'team delete 1 direct'];

function outline(changes: readonly ChangeGroup[]): string[] {
  return Array.from(
    changes,
    ({ table, action, count, cause }) => `${table} ${action} ${count} ${cause.type}`,
  ).sort();
}

/** Previews and executes on a listening app with an empty database, and throws at the first wrong result. */
export async function expectTeamToCloseAsPlanned(app: INestApplication): Promise<void> {
  const { manager } = app.get(DataSource);
  const mailer = app.get(Mailer);
  const counts = (): Promise<number[]> =>
    Promise.all([Team, Member, Closure].map((entity) => manager.count(entity)));
  const send = async <Body>(method: string, path: string): Promise<Body> => {
    const response = await fetch((await app.getUrl()) + path, { method, headers: { authorization: 'ada' } });
    const text = await response.text();
    equal(response.status, 200, text);
    doesNotMatch(text, /off the record/);
    return JSON.parse(text) as Body;
  };
  const team = await manager.save(Team, { name: 'Compilers' });
  await manager.save(
    Member,
    EMAILS.map((email) => ({ email, remark: 'off the record', team })),
  );

  const plan = await send<Plan>('DELETE', `/teams/${team.id}/plan`);
  equal(plan.status, 'ready', JSON.stringify(plan.validation));
  deepEqual(outline(plan.changes), CHANGES);
  match(JSON.stringify(plan.changes), /grace@example\.com/);
  deepEqual(
    plan.effects.map(({ type, items }) => [type, items]),
    [['farewell_sent', EMAILS.map((to) => ({ to }))]],
  );
  deepEqual(await counts(), [1, 2, 0]);
  equal(mailer.sent().length, 0);

  for (const replayed of [false, true]) {
    const execution = await send<Execution>('POST', plan.links!.execute);
    equal(execution.replayed, replayed);
    deepEqual(execution.result.body, { notified: 2 });
    deepEqual(outline(execution.changes), CHANGES);
    deepEqual(await counts(), [0, 0, 1]);
  }
  for (let polls = 0; mailer.sent().length < EMAILS.length && polls < 1000; polls++) await setTimeout(20);
  deepEqual([...mailer.sent()].sort(), EMAILS);
}
