import fc from 'fast-check';
import type { Execution, Plan } from 'nestjs-plannable';
import { Membership } from '../../sample-app/groups/membership.entity.js';
import { OPERATIONS, removeMembers } from './calls.js';
import { changesBetween, changesIn, TIMESTAMP } from './row-changes.js';
import { useWorkspace, type World } from './workspace.js';

const workspace = useWorkspace();

/** Two runs cannot agree on the clock, so a time that falls within the run becomes "now". */
function withoutClock(value: unknown, startedAt: number): unknown {
  const endedAt = Date.now();
  return JSON.parse(JSON.stringify(value), (_key, item: unknown) => {
    const time = typeof item === 'string' && TIMESTAMP.test(item) ? new Date(item).getTime() : NaN;
    return time >= startedAt - 1000 && time <= endedAt + 1000 ? 'now' : item;
  });
}

/** Leaves out the keys that name a delivery, which are its own by design. */
function content({ database, mails, webhooks }: World): object {
  return {
    database,
    mails: mails.map(({ to, subject, text }) => ({ to, subject, text })),
    webhooks: webhooks.map(({ body }) => body),
  };
}

function announced({ effects }: Plan | Execution, ...types: string[]): unknown[] {
  return effects.filter(({ type }) => types.includes(type)).flatMap(({ items }) => items);
}

describe.each(OPERATIONS)('%s', (_name, call) => {
  it('leaves every table, sequence, mail and webhook untouched in a preview', async () => {
    const before = await workspace.world();

    const plan = await workspace.preview(call);

    expect(plan).toMatchObject(
      call.service
        ? { status: 'awaiting_approval', executable: false }
        : { status: 'ready', executable: true },
    );
    expect(plan.changes).not.toEqual([]);
    expect(await workspace.world()).toEqual({ database: before.database, mails: [], webhooks: [] });
  });

  it('changes exactly the rows and values that the plan and the execution list', async () => {
    const before = await workspace.world();
    const plan = await workspace.preview(call);

    const execution = await workspace.execute(plan);

    const happened = changesBetween(before.database, (await workspace.world()).database);
    expect(happened).not.toEqual({});
    expect(happened).toEqual(changesIn(plan));
    expect(happened).toEqual(changesIn(execution));
  });

  it('sends exactly the mail and webhooks that the plan lists', async () => {
    const plan = await workspace.preview(call);

    const execution = await workspace.execute(plan);

    const { mails, webhooks } = await workspace.world();
    expect(mails.length + webhooks.length).toBeGreaterThan(0);
    expect(announced(plan, 'invitation_queued', 'notification_queued')).toMatchObject(
      mails.map(({ to }) => ({ to })),
    );
    expect(new Set(mails.map(({ messageId }) => messageId)).size).toBe(mails.length);
    expect(announced(plan, 'webhook_queued')).toHaveLength(webhooks.length);
    expect(announced(execution, 'webhook_queued')).toEqual(webhooks.map(({ body }) => body));
  });

  it('gives the answer, database, mail and webhooks of a direct call', async () => {
    const startedAt = Date.now();
    const direct = { answer: await workspace.direct(call), ...content(await workspace.world()) };
    await workspace.reset();

    const { status, body } = (await workspace.execute(await workspace.preview(call))).result;

    const planned = { answer: { status, body }, ...content(await workspace.world()) };
    expect(status).toBeLessThan(300);
    expect(withoutClock(planned, startedAt)).toEqual(withoutClock(direct, startedAt));
  });

  it('answers a repeated execute with the first execution, and does nothing again', async () => {
    const plan = await workspace.preview(call);
    const first = await workspace.execute(plan);
    const after = await workspace.world();

    const second = await workspace.execute(plan);

    expect(first.replayed).toBe(false);
    expect(second).toEqual({ ...first, replayed: true });
    expect(await workspace.world()).toEqual(after);
  });

  it('is neither previewed nor run for a user who is not an admin', async () => {
    const before = await workspace.world();

    const preview = await workspace.call({ ...call, path: `${call.path}/plan`, as: 'max' });
    const direct = await workspace.call({ ...call, as: 'max' });

    expect([preview.status, direct.status]).toEqual([403, 403]);
    expect(await workspace.world()).toEqual(before);
  });
});

// The paired test cannot make this comparison, because the route refuses a direct call.
it('removes members as the service does with no plan, whoever is in the group', async () => {
  const members = fc.uniqueArray(fc.integer({ min: 1, max: 40 }), { maxLength: 20 });
  const property = fc.asyncProperty(
    members,
    fc.constantFrom('contractor', 'employee'),
    async (userIds, employment) => {
      const call = removeMembers({ employment }, 4);
      const outcome = async (run) => {
        await workspace.reset();
        await workspace.dataSource.manager.save(
          Membership,
          userIds.map((userId) => ({ groupId: 4, userId })),
        );
        const startedAt = Date.now();
        const { status, body } = await run();
        return withoutClock({ status, body, ...content(await workspace.world()) }, startedAt);
      };

      expect(
        await outcome(async () => (await workspace.execute(await workspace.preview(call))).result),
      ).toEqual(await outcome(() => workspace.direct(call)));
    },
  );
  await fc.assert(property, { numRuns: 8, seed: 7 });
});
