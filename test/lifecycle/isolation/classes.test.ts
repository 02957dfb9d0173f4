import { until } from '../../support/until.js';
import { useAccountsApps } from './use-accounts-app.js';

const bankWith = useAccountsApps();
const bounded = (maxAge: number) => ({ class: 'bounded-staleness', maxAge });
const coordinated = { class: 'coordinated', locks: ({ body }) => [`note:${body?.note}`] };
const MOVE_READ = 'UPDATE account SET balance = 0 WHERE id = 1';
const outcome = (answer) => answer.code ?? answer.mode;
const elapsed = (ms: number, since = Date.now()) => until(() => Date.now() - since > ms);

describe.each([
  ['bounded-staleness', bounded(60_000), 'execute'],
  ['snapshot', 'snapshot', 'execute'],
  ['serializable', undefined, 'plan_stale'],
  ['coordinated', coordinated, 'plan_stale'],
])('under %s', (name, isolation, afterMovedRead) => {
  it(`a row that was only read and has moved gives ${afterMovedRead}`, async () => {
    const bank = await bankWith({ isolation });
    const plan = await bank.preview();
    await bank.dataSource.query(MOVE_READ);
    expect([plan.isolation, outcome(await bank.execute(plan))]).toEqual([name, afterMovedRead]);
  });

  it(`a source with a new version gives ${afterMovedRead}`, async () => {
    const bank = await bankWith({ isolation });
    const plan = await bank.preview({ source: 'versioned' });
    expect(plan.read_revisions).toContainEqual({ resource: 'rates', revision: 'v1' });
    bank.rates.current = { rate: 3, etag: 'v2' };
    expect(outcome(await bank.execute(plan))).toBe(afterMovedRead);
  });

  it('a row that is written and has moved makes the plan stale', async () => {
    const bank = await bankWith({ isolation });
    const plan = await bank.preview();
    await bank.dataSource.query('UPDATE account SET balance = 0 WHERE id = 2');
    expect([outcome(await bank.execute(plan)), await bank.storedNote()]).toEqual(['plan_stale', null]);
  });

  it('a source with no version is accepted only with a bound on its age', async () => {
    const plan = await (await bankWith({ isolation })).preview({ source: 'unversioned' });
    expect(plan.validation.map(({ code }) => code)).toEqual(
      name === 'bounded-staleness' ? [] : ['source_too_weak'],
    );
  });
});

it.each([
  ['account', bounded(300), {}],
  ['weather', bounded(60_000), { source: 'unversioned' }],
])(
  'an input from %s that is older than its bound makes the plan stale',
  async (resource, isolation, body) => {
    const bank = await bankWith({ isolation });
    const plan = await bank.preview(body);
    await elapsed(300);
    expect(await bank.execute(plan)).toMatchObject({
      code: 'plan_stale',
      conflicts: [{ resource, reason: 'too_old' }],
    });
  },
);

it('a source that cannot be read again leaves the plan ready', async () => {
  const bank = await bankWith();
  const plan = await bank.preview({ source: 'versioned' });
  bank.rates.broken = true;
  expect(outcome(await bank.execute(plan))).toBe('busy');
  bank.rates.broken = false;
  expect(outcome(await bank.execute(plan))).toBe('execute');
});

describe('the policy', () => {
  it('tightens an operation, and cannot loosen one', async () => {
    const policy = {
      version: '7',
      isolation: (_operation, caller) => (caller === 'ada' ? 'serializable' : bounded(1)),
    };
    const bank = await bankWith({ isolation: 'snapshot' }, { policy });
    expect(await bank.preview()).toMatchObject({ isolation: 'serializable', policy_version: '7' });
    expect((await bank.as('bob').post('/notes/plan')).body.isolation).toBe('snapshot');
  });

  it('makes plans of another version stale', async () => {
    const plan = await (await bankWith({}, { policy: { version: '1' } })).preview();
    const refusal = await (await bankWith({}, { policy: { version: '2' } })).execute(plan);
    expect(refusal).toMatchObject({ code: 'plan_stale', conflicts: [{ resource: 'policy' }] });
  });
});

describe('authorize', () => {
  it('has its own error, in the preview and at execute, and leaves the plan ready', async () => {
    const authorize = async (caller, { body }) =>
      body.note === 'ok' &&
      (await bank.dataSource.query('SELECT FROM permit WHERE holder = $1', [caller])).length > 0;
    const bank = await bankWith({ authorize });
    expect(await bank.preview({ note: 'other' })).toMatchObject({ status: 403, code: 'not_authorized' });

    const plan = await bank.preview({ note: 'ok' });
    await bank.dataSource.query('DELETE FROM permit');
    expect([outcome(await bank.execute(plan)), await bank.storedNote()]).toEqual(['not_authorized', null]);
    await bank.dataSource.query(`INSERT INTO permit VALUES ('ada')`);
    expect(outcome(await bank.execute(plan))).toBe('execute');

    const { history } = (await bank.http.get(plan.links.manifest)).body;
    expect(history.map((attempt) => [attempt.outcome, attempt.checks.at(-1)])).toEqual([
      ['not_authorized', { check: 'authorization', passed: false }],
      ['committed', { check: 'outcome', passed: true }],
    ]);
  });

  it('holds for a direct call too', async () => {
    const bank = await bankWith({ authorize: (caller) => caller === 'ada' });
    expect((await bank.as('bob').post('/notes').expect(403)).body.code).toBe('not_authorized');
    expect(await bank.storedNote()).toBeNull();
    await bank.http.post('/notes').expect(201);
  });
});

it.each([
  [{ isolation: coordinated }, 428],
  [{ isolation: coordinated, direct: true }, 201],
  [{ direct: false }, 428],
  [{ direct: (request) => request.user.id === 'ada' }, 201],
  [{ direct: (request) => request.user.id === 'bob' }, 428],
])('a direct call with %j gives %i', async (plannable, status) => {
  const bank = await bankWith(plannable);
  await bank.http.post('/notes').expect(status);
  expect(await bank.storedNote()).toBe(status === 201 ? 'noted' : null);
});

describe('an Idempotency-Key', () => {
  const key = { 'Idempotency-Key': 'k1' };

  it('gives the same plan to the same caller and request, even at once', async () => {
    const bank = await bankWith();
    const plans = await Promise.all([1, 2, 3].map(() => bank.preview({}, key)));
    expect(new Set(plans.map(({ plan_id }) => plan_id)).size).toBe(1);
    await bank.execute(plans[0]);
    expect(await bank.preview({}, { 'Idempotency-Key': '"k1"' })).toMatchObject({
      plan_id: plans[0].plan_id,
      status: 'executed',
    });
    expect((await bank.as('bob').post('/notes/plan').set(key).send({})).body.status).toBe('ready');
    expect(await bank.preview({ note: 'other' }, key)).toMatchObject({
      status: 422,
      code: 'idempotency_key_reused',
    });
  });
});
