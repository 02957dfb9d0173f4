import { PlanClient, PlanError } from 'nestjs-plannable/client';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';
import { until } from '../support/until.js';
import { LOSSES, startProxy } from './proxy.js';

let lab: Lab;
let proxy: Awaited<ReturnType<typeof startProxy>>;
let client: PlanClient;

const clientWith = (options) =>
  new PlanClient({
    baseUrl: `${proxy.url}/api`,
    basePath: '/agent/',
    headers: async () => ({ Authorization: 'Bearer ada' }),
    ...options,
  });
const add = (count: number) => (db) => db.query('INSERT INTO t SELECT generate_series(1, $1::int)', [count]);
const stored = async () => (await lab.dataSource.query('TABLE t')).length;
const preview = (handler) => (lab.use(handler), client.preview('post', '/run'));

beforeAll(async () => {
  lab = await startScriptedApp({
    plannable: { show: ['t'], approval: ({ changes }) => changes[0]?.count > 1 },
    options: { basePath: 'agent', canApprove: ({ user }) => user.id === 'boss' },
    configure: (app) => app.setGlobalPrefix('api'),
  });
});
afterAll(() => lab.close());
beforeEach(async () => {
  await lab.reset('CREATE TABLE t (n int)');
  proxy = await startProxy(lab.url);
  client = clientWith({});
});
afterEach(() => proxy.close());

it('previews without writing, and executes by plan or by id, under a prefix and a base path', async () => {
  const plan = await preview(add(1));
  expect([plan.status, await stored()]).toEqual(['ready', 0]);
  expect(await client.execute(plan)).toMatchObject({ replayed: false, result: { status: 201 } });
  expect(await client.execute(plan.plan_id)).toMatchObject({ replayed: true });
  expect([await client.decide(({ attempt }) => attempt), await stored()]).toEqual([1, 1]);
});

it.each(['/run?a=1', 'run/?a=1', '/api/run?a=1#part'])('puts /plan on the path of %s', async (path) => {
  lab.use(add(1));
  await client.preview('POST', path, { query: { b: ['x&y', 2], c: undefined } });
  expect(proxy.seen.map(({ url }) => url)).toEqual(['/api/run/plan?a=1&b=x%26y&b=2']);
});

it('pages through every row and every item', async () => {
  const plan = await preview(async (db, context) => {
    await add(600)(db);
    for (let n = 1; n <= 600; n++) context.derive('counted', { n });
  });
  const [rows, items] = [[], []];
  for await (const row of client.rows(plan.changes[0])) rows.push(row.after);
  for await (const item of client.items(plan.effects[0])) items.push(item);
  const all = Array.from({ length: 600 }, (_item, at) => ({ n: at + 1 }));
  expect([rows, items]).toEqual([all, all]);
});

it('returns a blocked plan, and sends nothing to execute it', async () => {
  const plan = await preview((_db, context) => context.block({ code: 'no', message: 'No.' }));
  expect(await client.waitForApproval(plan)).toMatchObject({ validation: [{ code: 'no' }] });
  await expect(client.execute(plan)).rejects.toMatchObject({ code: 'plan_blocked' });
  expect(proxy.seen).toHaveLength(1);
});

it('throws a problem as a PlanError and a guard’s refusal as it came, and repeats neither', async () => {
  const plan = await client.revoke(await preview(add(1)));
  const refused = await client.execute(plan).catch((error) => error);
  expect([refused instanceof PlanError, refused.code]).toEqual([true, 'plan_revoked']);
  await expect(clientWith({ headers: {} }).get(plan)).rejects.toMatchObject({
    code: 'request_refused',
    status: 401,
    body: { message: 'Unauthorized' },
  });
  expect(proxy.seen).toHaveLength(4);
});

describe('waiting for approval', () => {
  it.each([
    ['ready', (self) => lab.as('boss').post(`${self}/approve`)],
    ['revoked', (self) => lab.as('boss').delete(self)],
  ])('ends when the plan is %s, and executes nothing', async (status, answer) => {
    const plan = await preview(add(2));
    const waiting = client.waitForApproval(plan, { interval: 10 });
    await until(() => proxy.seen.length > 2);
    await answer(plan.links.self).expect(200);
    expect([(await waiting).status, await stored()]).toEqual([status, 0]);
  });

  it('ends with its signal', async () => {
    const stop = new AbortController();
    const waiting = client.waitForApproval(await preview(add(2)), {
      interval: 3_600_000,
      signal: stop.signal,
    });
    await until(() => proxy.seen.length === 2);
    stop.abort('enough');
    await expect(waiting).rejects.toBe('enough');
  });
});

describe('a lost response', () => {
  it.each(Object.entries(LOSSES))('that is %s makes one plan and one execution', async (_name, loss) => {
    proxy.faults.push(loss, undefined, loss);
    const plan = await preview(add(1));
    expect(JSON.parse(proxy.seen[0].body).plan_id).toBe(plan.plan_id);
    expect([(await client.execute(plan)).replayed, await stored()]).toEqual([true, 1]);
  });

  it('that never comes is given up on after the timeout', async () => {
    const plan = await preview(add(1));
    proxy.faults.push(() => {});
    await expect(clientWith({ timeout: 50, retries: 0 }).get(plan)).rejects.toMatchObject({
      code: 'no_response',
    });
    await until(() => proxy.seen.length === 2);
  });

  it('is retried a bounded number of times, and can be recovered later', async () => {
    const plan = await preview(add(1));
    proxy.faults.push(LOSSES.dropped, LOSSES.dropped);
    await expect(clientWith({ retries: 1 }).execute(plan)).rejects.toMatchObject({ code: 'no_response' });
    expect([(await client.execute(plan)).replayed, await stored()]).toEqual([true, 1]);
  });

  it('is not retried sooner than a long Retry-After allows', async () => {
    proxy.faults.push((response) => response.writeHead(429, { 'retry-after': '3600' }).end());
    await expect(preview(add(1))).rejects.toMatchObject({ code: 'request_refused', status: 429 });
  });
});

describe('credentials', () => {
  let other: typeof proxy;
  beforeEach(async () => void (other = await startProxy(lab.url)));
  afterEach(() => other.close());

  it('go to no path or link outside the base URL', async () => {
    const plan = await preview(add(1));
    for (const self of [
      `${other.url}/api/run`,
      `${other.url.slice(5)}/api/run`,
      '/../run',
      '/api/%2e%2e/run',
    ]) {
      const calls = [
        () => client.preview('POST', self),
        () => client.execute({ ...plan, links: { ...plan.links, self } }),
        () => client.rows({ ...plan.changes[0], rows: [], next: self }).next(),
      ];
      for (const call of calls) await expect(call()).rejects.toMatchObject({ code: 'outside_base_url' });
    }
    expect([proxy.seen.length, other.seen]).toEqual([1, []]);
  });

  it.each([307, 200])('follow no redirect, and a page with status %i is not a plan', async (status) => {
    proxy.faults.push((response) => response.writeHead(status, { location: other.url }).end('Sign in'));
    await expect(preview(add(1))).rejects.toMatchObject({ code: 'unexpected_response', status });
    expect(other.seen).toEqual([]);
  });
});
