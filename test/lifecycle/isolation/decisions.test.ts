import { until } from '../../support/until.js';
import { useAccountsApps } from './use-accounts-app.js';

const bankWith = useAccountsApps();

async function decide(bank, body = {}, user = 'ada') {
  const { body: decision } = await bank.as(user).post('/decisions').send(body).expect(200);
  const headers = { 'Decision-Id': decision.decision_id };
  const self = `/decisions/${decision.decision_id}`;
  return {
    headers,
    self,
    read: (path: string) => bank.as(user).get(path).set(headers),
    status: async () => (await bank.http.get(self)).body.status,
  };
}

const MOVES = [
  [
    'a row that a GET read',
    '/accounts/3',
    (bank) => bank.dataSource.query('UPDATE account SET balance = 1 WHERE id = 3'),
    'account/3',
  ],
  [
    'a row that a GET did not find',
    '/accounts/4',
    (bank) => bank.dataSource.query('INSERT INTO account DEFAULT VALUES'),
    'account/4',
  ],
  [
    'a source that a public GET read',
    '/rates',
    (bank) => (bank.rates.current = { rate: 9, etag: 'v2' }),
    'rates',
  ],
];

describe.each(MOVES)('a change to %s', (_name, path, move, resource) => {
  async function afterReading() {
    const bank = await bankWith();
    await bank.dataSource.query('INSERT INTO account DEFAULT VALUES');
    const decision = await decide(bank);
    await decision.read(path);
    return { bank, decision };
  }

  it('before the preview aborts the decision for good', async () => {
    const { bank, decision } = await afterReading();
    await move(bank);
    expect(await bank.preview({}, decision.headers)).toMatchObject({
      status: 409,
      code: 'decision_aborted',
      conflicts: [{ resource }],
    });
    expect((await decision.read(path).expect(409)).body.code).toBe('decision_aborted');
    expect(await decision.status()).toBe('aborted');
  });

  it('after the preview makes the plan stale, and aborts the decision with its other plans', async () => {
    const { bank, decision } = await afterReading();
    const [plan, other] = [
      await bank.preview({}, decision.headers),
      await bank.preview({}, decision.headers),
    ];
    await move(bank);
    expect(await bank.execute(plan)).toMatchObject({ code: 'plan_stale', conflicts: [{ resource }] });
    expect([(await bank.execute(other)).code, await decision.status(), await bank.storedNote()]).toEqual([
      'decision_aborted',
      'aborted',
      null,
    ]);
  });
});

it('a decision whose reads hold commits, and its reads are in the manifest', async () => {
  const bank = await bankWith();
  const decision = await decide(bank);
  expect((await decision.read('/accounts/1').expect(200)).body).toEqual({ id: 1, balance: 10, note: null });
  await decision.read('/rates').expect(200);
  const plan = await bank.preview({}, decision.headers);
  expect((await bank.execute(plan)).mode).toBe('execute');

  const { body: manifest } = await bank.http.get(plan.links.manifest);
  expect(manifest.decision_id).toBe(decision.headers['Decision-Id']);
  expect(manifest.reads.map(({ source, checked_by }) => `${source}:${checked_by}`)).toEqual([
    'database:digest',
    'database:digest',
    'rates:version',
  ]);
});

it('under snapshot, earlier reads are checked at the preview and not after', async () => {
  const bank = await bankWith({ isolation: 'snapshot' });
  const decision = await decide(bank, { isolation: 'snapshot' });
  await decision.read('/accounts/1');
  const plan = await bank.preview({}, decision.headers);
  await bank.dataSource.query('UPDATE account SET balance = 0 WHERE id = 1');
  expect([(await bank.execute(plan)).mode, (await bank.preview({}, decision.headers)).code]).toEqual([
    'execute',
    'decision_aborted',
  ]);
});

it('a GET that also writes is served for real, once', async () => {
  const bank = await bankWith();
  const decision = await decide(bank);
  await decision.read('/counted').expect(200, [{ holder: 'ada' }]);
  expect(await bank.dataSource.query('TABLE visit')).toHaveLength(1);
  await bank.dataSource.query('DELETE FROM permit');
  expect((await bank.preview({}, decision.headers)).code).toBe('decision_aborted');
});

it('another caller can neither see, use nor close a decision', async () => {
  const bank = await bankWith();
  const { headers, self, status } = await decide(bank);
  const bob = bank.as('bob');
  for (const send of [
    () => bob.get(self),
    () => bob.delete(self),
    () => bob.get('/accounts/1').set(headers),
    () => bob.post('/notes/plan').set(headers),
  ]) {
    expect((await send().expect(404)).body.code).toBe('decision_not_found');
  }
  expect(await status()).toBe('open');
});

describe('a reservation', () => {
  const isolation = { class: 'coordinated', locks: () => ['ledger'] };
  const planOfBob = async (bank) => (await bank.as('bob').post('/notes/plan').send({ note: 'bob' })).body;

  it('keeps others out until its decision has executed', async () => {
    const bank = await bankWith({ isolation }, { canReserve: () => true });
    const decision = await decide(bank, { isolation: 'coordinated', reserve: ['ledger'] });
    await bank
      .as('bob')
      .post('/decisions')
      .send({ reserve: ['other', 'ledger'] })
      .expect(503);
    await bank
      .as('bob')
      .post((await planOfBob(bank)).links.execute)
      .expect(503)
      .expect('Retry-After', '1');

    expect((await bank.execute(await bank.preview({}, decision.headers))).mode).toBe('execute');
    await bank
      .as('bob')
      .post((await planOfBob(bank)).links.execute)
      .expect(200);
    await decide(bank, { reserve: ['other'] }, 'cy');
  });

  it.each([
    ['by default', {}],
    ['for a lock that is not theirs', { canReserve: async ({ user }, lock) => lock === `desk:${user.id}` }],
  ])('is refused %s, and stops nobody', async (_name, options) => {
    const bank = await bankWith({ isolation }, options);
    const { body } = await bank.http
      .post('/decisions')
      .send({ reserve: ['desk:ada', 'ledger'] })
      .expect(403);
    expect(body).toMatchObject({ code: 'not_authorized', repair: expect.stringContaining('canReserve') });
    await bank
      .as('bob')
      .post((await planOfBob(bank)).links.execute)
      .expect(200);
  });

  it('ends with its lease', async () => {
    const bank = await bankWith({ isolation }, { canReserve: () => true });
    await decide(bank, { reserve: ['ledger'], lease: 200 });
    const { links } = await planOfBob(bank);
    await until(async () => (await bank.as('bob').post(links.execute)).status === 200);
    expect(await bank.storedNote()).toBe('bob');
  });

  it('ends when its decision is closed', async () => {
    const bank = await bankWith({ isolation }, { canReserve: () => true });
    const { self } = await decide(bank, { reserve: ['ledger'] });
    expect((await bank.http.delete(self).expect(200)).body).toMatchObject({
      status: 'aborted',
      reserved: [],
    });
    await bank
      .as('bob')
      .post((await planOfBob(bank)).links.execute)
      .expect(200);
  });
});

it.each([
  { isolation: 'strong' },
  { isolation: 'bounded-staleness' },
  { reserve: 'ledger' },
  { reserve: [''] },
  { isolation: 'snapshot', reserve: ['a'] },
  { reserve: ['a'], lease: 1e9 },
])('a decision cannot be opened with %j', async (body) => {
  const { http } = await bankWith();
  expect((await http.post('/decisions').send(body).expect(400)).body.code).toBe('invalid_decision');
});
