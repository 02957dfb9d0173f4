import { ConflictException, ForbiddenException } from '@nestjs/common';
import { outsideScope } from 'nestjs-plannable';
import { laws, LawViolation, verifyOperation, type LawName } from 'nestjs-plannable/testing';
import { randomInt } from 'node:crypto';
import pg from 'pg';
import { hasServer } from '../support/database.js';
import { Account, addItem, Item, post, useItemsApp, type Behaviour, type Handler } from './items-app.js';

const shop = useItemsApp();
let remembered;
const seen = new Set();

/** Each fault needs `n` to be 3 or more, and no state, so that is what shrinking must find. */
const faulty =
  (fault: Handler): Handler =>
  async (tools) => {
    remembered = { n: tools.n };
    await addItem(tools);
    return tools.n >= 3 ? fault(tools) : undefined;
  };
const faultyGuard = (fault: Behaviour['guard']): Behaviour => ({
  handler: faulty(() => undefined),
  guard: (tools) => (tools.request.body?.n ?? remembered?.n) >= 3 && fault!(tools),
});

const FAULTS: [name: string, law: LawName, detail: RegExp, behaviour: Behaviour | Handler][] = [
  [
    'a guard that writes',
    'previewLeavesNoTrace',
    /a row of log was inserted.*visit/,
    faultyGuard(({ sql }) => sql(`INSERT INTO log VALUES ('visit')`)),
  ],
  [
    'a guard that uses up an id',
    'previewLeavesNoTrace',
    /sequence public.item_id_seq moved/,
    faultyGuard(({ sql }) => sql(`SELECT nextval('item_id_seq')`)),
  ],
  [
    'a branch on mode',
    'planEqualsExecution',
    /item.label of .*: the plan has "draft", and a real run has "final"/,
    faulty(({ db, plan }) => db.update(Item, 1, { label: plan.mode === 'preview' ? 'draft' : 'final' })),
  ],
  [
    'a filter that differs between modes',
    'planEqualsExecution',
    /delete of reading .* in a real run and not in the plan/,
    faulty(({ sql, plan }) => sql('DELETE FROM reading WHERE zone < $1', [plan.mode === 'preview' ? 5 : 9])),
  ],
  [
    'a read that differs between modes',
    'planEqualsExecution',
    /item.stock/,
    faulty(async ({ db, plan }) =>
      db.update(Item, 1, { stock: 5 + (await db.countBy(Account, { id: plan.mode === 'preview' ? 1 : 2 })) }),
    ),
  ],
  [
    'an undeclared random value',
    'planEqualsExecution',
    /item.label/,
    faulty(({ db }) => db.update(Item, 1, { label: `r${randomInt(1e8)}` })),
  ],
  [
    'an extra effect',
    'planEqualsExecution',
    /effect mail: the plan has none/,
    faulty(({ mail, plan }) => plan.mode !== 'preview' && mail.send('boss')),
  ],
  [
    'a trigger that writes more than declared',
    'planEqualsExecution',
    /account/,
    ({ sql, n }) => sql('INSERT INTO sale (amount) VALUES ($1)', [100 + n]),
  ],
  [
    'a write by the guard of execute',
    'planEqualsExecution',
    /insert of log .* in the execution and not in the plan/,
    faultyGuard(
      ({ sql, request }) => request.url.endsWith('/execute') && sql(`INSERT INTO log VALUES ('visit')`),
    ),
  ],
  [
    'a check that the preview skips',
    'executableExactlyWhenItSucceeds',
    /was executable, and executing it gave 409/,
    faulty(({ plan }) => {
      if (plan.mode !== 'preview') throw new ConflictException();
    }),
  ],
  [
    'a blocker that only the preview has',
    'executableExactlyWhenItSucceeds',
    /direct call succeeded.*too_many/,
    faulty(({ plan }) => plan.mode === 'preview' && plan.block({ code: 'too_many', message: 'Too many.' })),
  ],
  [
    'a write that only the direct call makes',
    'executionEqualsDirectCall',
    /delete of account .* in the direct call/,
    faulty(async ({ db, plan }) => {
      if (plan.mode === 'direct') await db.delete(Account, 1);
    }),
  ],
  [
    'a reply that differs in the direct call',
    'executionEqualsDirectCall',
    /\/body\/mode is "execute"/,
    faulty(({ plan }) => ({ mode: plan.mode })),
  ],
  [
    'a check that only the direct call makes',
    'executionEqualsDirectCall',
    /the direct call gave 409/,
    faulty(({ plan }) => {
      if (plan.mode === 'direct') throw new ConflictException();
    }),
  ],
  [
    'a guard that undoes the changes of others',
    'stalePlanIsRefused',
    /item \(1\) was changed, and the plan was executed/,
    {
      handler: ({ db, n }) => {
        remembered = { n };
        return db.update(Item, 1, { stock: n + 1 });
      },
      guard: ({ sql }) => remembered?.n >= 3 && sql(`UPDATE item SET label = 'first' WHERE id = 1`),
    },
  ],
  [
    'a guard that records repeats',
    'secondExecuteDoesNothing',
    /second execute, a row of log was inserted/,
    faultyGuard(
      ({ sql, request: { url } }) =>
        url.endsWith('/execute') && (seen.has(url) ? sql(`INSERT INTO log VALUES ('again')`) : seen.add(url)),
    ),
  ],
  [
    'one id for two callers',
    'otherCallerIsRefused',
    /could read the plan.*caller option.*canApprove/,
    {
      handler: faulty(() => undefined),
      caller: (request) => ((request.body?.n ?? remembered?.n) >= 3 ? 'tenant' : request.user.id),
    },
  ],
  [
    'a secret in a summary',
    'hiddenValuesStayHidden',
    /"tok-live-8c1f-seeded", from account.apiToken/,
    {
      handler: faulty(
        async ({ db }) => void (remembered.token = (await db.findOneBy(Account, { id: 1 })).apiToken),
      ),
      summary: () => `Uses ${remembered.token}`,
    },
  ],
  [
    'a short hidden value in a warning',
    'hiddenValuesStayHidden',
    /"twin", from log.line/,
    faulty(async ({ sql, plan }) => {
      const [[{ line }]] = await sql('DELETE FROM log WHERE data IS NOT NULL RETURNING line');
      plan.warn({ code: 'dropped', message: `Drops ${line}` });
    }),
  ],
  [
    'a secret in a refusal',
    'hiddenValuesStayHidden',
    /from account.apiToken/,
    faultyGuard(async ({ sql }) => {
      throw new ForbiddenException(`Expected ${(await sql('SELECT "apiToken" FROM account'))[0].apiToken}`);
    }),
  ],
  [
    'a write before a refusal',
    'refusedCallWritesNothing',
    /refused with 409, and yet a row of item was inserted/,
    faulty(() => {
      throw new ConflictException();
    }),
  ],
];

async function expectCaught(law: LawName, detail: RegExp, behaviour: Behaviour | Handler) {
  const options = { ...shop.given(behaviour), numRuns: 30, ignoreMemory: ['remembered'] };
  const error = await verifyOperation(options).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(LawViolation);
  expect(error.message).toContain(`The law ${law} does not hold.`);
  expect(error.detail).toMatch(detail);
  expect(error.example).toMatchObject({ state: [], request: post(3) });
}

describe('a faulty handler is caught by the right law, with the smallest case', () => {
  it.each(FAULTS)('%s breaks %s', (_name, law, detail, behaviour) => expectCaught(law, detail, behaviour));

  (hasServer ? it : it.skip).each<[string, LawName, RegExp, (write) => unknown]>([
    ['that the library blocks', 'executableExactlyWhenItSucceeds', /was blocked/, (write) => write()],
    ['outside the scope', 'previewLeavesNoTrace', /log was inserted.*private/, outsideScope],
  ])('a write through a private pool, %s, breaks %s (needs a server)', async (_name, law, detail, run) => {
    const pool = new pg.Pool({ connectionString: shop.served.database.options.url });
    await pool.query('SELECT');
    const handler = faulty(async () => {
      await run(() => pool.query(`INSERT INTO log VALUES ('private')`));
    });
    await expectCaught(law, detail, handler).finally(() => pool.end());
  });
});

describe('a law alone', () => {
  // The laws about memory have their examples in memory-faults.test.ts.
  it.each([...new Set(FAULTS.map(([, law]) => law))])(
    '%s fails on a faulty example, and holds on a sound one',
    async (law) => {
      const { app, otherCaller } = shop.given(FAULTS.find((fault) => fault[1] === law)![3]);
      await expect(laws[law]({ app, otherCaller, request: post(3) })).rejects.toMatchObject({ law });
      remembered = undefined;
      await laws[law]({ app, otherCaller, request: post(2) });
    },
  );
});

it('prints the case, with a seed and a path that go straight to it', async () => {
  const options = shop.given(async ({ db, plan, n }) => {
    const isWrong =
      n >= 3 && plan.mode === 'preview' && (await db.countBy(Item, { stock: 0 })) < (await db.count(Item));
    await db.save(Item, { stock: n, label: isWrong ? 'wrong' : '' });
  });
  const { message } = await verifyOperation({ ...options, numRuns: 30, seed: 5 }).catch((thrown) => thrown);
  expect(message).toMatch(/State: \[1\]\nRequest: .*"body":\{"n":3\}/);

  const [, seed, path] = /seed: (-?\d+), path: '([\d:]+)'/.exec(message)!;
  const states: unknown[] = [];
  const arrange = (manager, state) => states.push(state) && options.arrange(manager, state);
  await expect(verifyOperation({ ...options, arrange, seed: Number(seed), path })).rejects.toMatchObject({
    law: 'planEqualsExecution',
    example: { state: [1], request: post(3) },
  });
  expect(states[0]).toEqual([1]);
});
