import { PlanClient } from 'nestjs-plannable/client';
import { SCHEMA, startAccountsApp } from '../lifecycle/isolation/accounts-app.js';
import { until } from '../support/until.js';
import { startProxy } from './proxy.js';

let bank, proxy, client: PlanClient;
beforeAll(async () => void (bank = await startAccountsApp({}, { options: { canReserve: () => true } })));
afterAll(() => bank.close());
beforeEach(async () => {
  await bank.dataSource.query(`${SCHEMA}; INSERT INTO account (balance) VALUES (30)`);
  proxy = await startProxy(bank.url);
  client = new PlanClient({ baseUrl: proxy.url, headers: { authorization: 'Bearer ada' } });
});
afterEach(() => proxy.close());

const deposit = () => bank.dataSource.query('UPDATE account SET balance = balance + 1 WHERE id = 3');

async function noteBalance({ read, preview }, meanwhile = (): unknown => undefined) {
  const { balance } = await read('/accounts/3');
  await meanwhile();
  return preview('POST', '/notes', { body: { note: `has ${balance}` } });
}

it.each(['preview', 'execute'])('reasons again in a new decision after a conflict at %s', async (step) => {
  const decisions = [];
  await client.decide(async (decision) => {
    const move = (at) => decision.attempt === 1 && at === step && deposit();
    decisions.push(decision);
    const plan = await noteBalance(decision, () => move('preview'));
    await move('execute');
    return client.execute(plan);
  });
  expect(decisions).toMatchObject([{ conflicts: [] }, { conflicts: [{ resource: 'account/3' }] }]);
  expect(decisions[0].decision_id).not.toBe(decisions[1].decision_id);
  expect(await bank.storedNote()).toBe('has 31');
});

it('throws the conflict once the attempts are used up', async () => {
  const attempts = [];
  const reasoning = (decision) => (attempts.push(decision.attempt), noteBalance(decision, deposit));
  await expect(client.decide(reasoning, { attempts: 2 })).rejects.toMatchObject({ code: 'decision_aborted' });
  expect(attempts).toEqual([1, 2]);
});

it('executes no plan by itself, and leaves a returned plan executable', async () => {
  const plan = await client.decide(
    (decision) => noteBalance(decision, () => decision.attempt === 1 && deposit()),
    { reserve: ['returned'] },
  );
  expect(await bank.storedNote()).toBeNull();
  await client.execute(plan);
  expect(await bank.storedNote()).toBe('has 31');
});

it('does not reason again once a plan of the decision has been executed', async () => {
  const attempts = [];
  const deciding = client.decide(async (decision) => {
    attempts.push(decision.attempt);
    await client.execute(await noteBalance(decision));
    await noteBalance(decision, deposit);
  });
  await expect(deciding).rejects.toMatchObject({ code: 'decision_aborted' });
  expect(attempts).toEqual([1]);
});

it('passes on the reasoning’s own error at once, and releases its locks', async () => {
  const failing = ({ attempt }) => Promise.reject(new Error(`attempt ${attempt}`));
  await expect(client.decide(failing, { reserve: ['failed'] })).rejects.toThrow('attempt 1');
  await bank.http
    .post('/decisions')
    .send({ reserve: ['failed'] })
    .expect(200);
});

it('waits out busy, and releases its own locks when it is done', async () => {
  const terms = { reserve: ['held'] };
  const { body: holder } = await bank.http.post('/decisions').send(terms);
  const deciding = client.decide(() => 'done', terms);
  await until(() => proxy.seen.some(({ status }) => status === 503));
  await bank.http.delete(`/decisions/${holder.decision_id}`);
  expect(await deciding).toBe('done');
  await bank.http.post('/decisions').send(terms).expect(200);
});
