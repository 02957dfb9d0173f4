import { renderPlan } from 'nestjs-plannable/client';
import { PLATFORMS, ready } from '../../support/notes-app.js';
import { until } from '../../support/until.js';
import { Account, accountsApp, bearer, digestOf, mailed, Purchase, Reset } from './accounts-app.js';

const CREDENTIALS: [string, object][] = [
  ['no credentials', {}],
  ['a valid token', bearer('eve')],
  ['an expired token', bearer('eve', -1)],
  ['a forged token', { authorization: 'Bearer forged' }],
];

const email = 'ada@example.com';

describe.each(PLATFORMS)('on %s', (platform) => {
  const app = accountsApp({ platform });
  const signUp = (address = email) => app.stranger.post('/sign-up/plan').send({ email: address });
  const accounts = async () => (await app.dataSource.manager.find(Account)).map((one) => one.email);

  it.each(CREDENTIALS)(
    'lets the holder of the id read and execute a plan with %s',
    async (_name, headers) => {
      const plan = await ready(app, signUp().set(bearer('ada')));
      for (const path of ['', '/changes', '/effects'])
        await app.stranger
          .get(plan.links.self + path)
          .set({ ...headers })
          .expect(200);
      const { body } = await app.stranger
        .post(plan.links.execute)
        .set({ ...headers })
        .expect(200);
      expect(body.result).toMatchObject({ status: 201, body: { id: 1, session: `session-of-${email}` } });
      expect(await accounts()).toEqual([email]);
    },
  );

  it.each(CREDENTIALS)('previews with %s, and lets the holder revoke', async (_name, headers) => {
    const { links } = await ready(app, signUp().set({ ...headers }));
    expect((await app.stranger.delete(links.self).expect(200)).body.status).toBe('revoked');
    expect((await app.stranger.post(links.execute).expect(409)).body.code).toBe('plan_revoked');
  });

  it('gives the result to one execute only, of any number', async () => {
    const { links } = await ready(app, signUp());
    const execute = async () => (await app.stranger.post(links.execute).expect(200)).body;
    const answers = [...(await Promise.all([execute(), execute(), execute()])), await execute()];
    const repeats = answers.filter(({ replayed }) => replayed).map(({ result }) => result);
    expect(repeats).toEqual(Array(3).fill({ status: 201, headers: {}, body: { $hidden: true } }));
    expect(answers.find(({ replayed }) => !replayed).result.body.session).toBeDefined();
    expect(await accounts()).toEqual([email]);
  });

  it('never shows the real reset token, though the plan shows its column and its mail', async () => {
    await app.dataSource.manager.insert(Account, { email });
    const emails = Array(30).fill(email);
    const plan = await ready(app, app.stranger.post('/forgot/plan').send({ emails }));
    const { self, execute } = plan.links;
    const answers = [await app.stranger.post(execute).expect(200), await app.stranger.post(execute)];
    await until(() => mailed.length === emails.length);
    for (const path of [
      self,
      `${self}/changes`,
      `${self}/effects`,
      plan.changes[0].next,
      plan.effects[0].next,
    ])
      answers.push(
        await app.stranger.get(path).expect(200),
        await app.stranger.get(path).accept('html').expect(200),
      );
    for (const list of ['changes', 'effects'])
      await app.stranger.get(`${self}/${list}?cursor=executed.0.0`).expect(400);

    const tokens = (await app.dataSource.manager.find(Reset)).map(({ id }) => id);
    expect(mailed.map((link) => link.slice(-36)).toSorted()).toEqual(tokens.toSorted());
    expect(tokens.filter((token) => answers.some(({ text }) => text.includes(token)))).toEqual([]);
  });

  it('mails a link that matches what it stores, and shows it in no later plan or conflict', async () => {
    const { manager } = app.dataSource;
    await manager.insert(Account, { email });
    const resend = () => ready(app, app.stranger.post('/resend/plan').send({ email }));
    const [first, overtaken] = [await resend(), await resend()];
    const execution = await app.stranger.post(first.links.execute).expect(200);
    await until(() => mailed.length === 1);
    const [id, code] = mailed[0]!.split('/').slice(-2) as [string, string];
    expect(await manager.find(Reset)).toMatchObject([{ id }]);
    expect(await manager.find(Account)).toMatchObject([{ code: digestOf(code) }]);

    const conflict = await app.stranger.post(overtaken.links.execute).expect(409);
    const later = await resend();
    const shown = JSON.stringify([execution.body, conflict.body, later]);
    expect([id, code, digestOf(code)].filter((secret) => shown.includes(secret))).toEqual([]);
    expect(later.changes.find(({ action }) => action === 'delete').rows).toMatchObject([
      { before: { id: { $hidden: true }, email } },
    ]);
    await app.stranger.post(later.links.execute).expect(200);
    await until(() => mailed.length === 2);
  });

  it('keeps what the handler read from the holder, signed in or not', async () => {
    await app.dataSource.manager.insert(Account, { email });
    const plan = await ready(
      app,
      app.stranger
        .post('/forgot/plan')
        .set(bearer('ada'))
        .send({ emails: [email] }),
    );
    expect(plan.read_revisions).toEqual([]);
    expect(Object.keys(plan.links)).toEqual(['self', 'execute']);
    await app.stranger.get(`${plan.links.self}/manifest`).expect(401);
    await app.stranger.get(`${plan.links.self}/manifest`).set(bearer('ada')).expect(404);
  });

  it('opens no list and no decision', async () => {
    await app.stranger.get('/plans').expect(401);
    await app.stranger.post('/decisions').expect(401);
    const { body: decision } = await app.stranger.post('/decisions').set(bearer('ada')).expect(200);
    const { body } = await signUp().set(bearer('ada')).set('Decision-Id', decision.decision_id).expect(404);
    expect(body).toMatchObject({
      code: 'decision_not_found',
      repair: expect.stringContaining('no Decision-Id'),
    });
  });

  it("answers a stranger alike for a user's plan and for none, and leaves the plan to its user", async () => {
    const plan = await ready(app, app.stranger.post('/orders/plan').set(bearer('ada')));
    const answersFor = async (id: string) => {
      const answers = await Promise.all([
        ...['', '/changes', '/effects', '/manifest'].map((path) => app.stranger.get(`/plans/${id}${path}`)),
        ...['execute', 'approve', 'reject'].map((path) => app.stranger.post(`/plans/${id}/${path}`)),
        app.stranger.delete(`/plans/${id}`),
      ]);
      return answers.map(({ status, body }) => ({ status, body }));
    };
    const forNone = await answersFor(`plan_${'0'.repeat(32)}`);
    expect(forNone.map(({ status }) => status)).toEqual(Array(8).fill(401));
    expect(await answersFor(plan.plan_id)).toEqual(forNone);
    await app.stranger.post(plan.links.execute).set(bearer('eve')).expect(404);
    await app.stranger.post(plan.links.execute).set(bearer('ada')).expect(200);
  });

  it("gives no stranger another's plan for the same Idempotency-Key", async () => {
    const plans = [];
    for (const address of [email, email, 'eve@example.com'])
      plans.push(await ready(app, signUp(address).set('Idempotency-Key', '1')));
    expect(new Set(plans.map(({ plan_id }) => plan_id)).size).toBe(3);
  });

  it("commits a customer's checkout for no one else", async () => {
    const checkout = () => ready(app, app.stranger.post('/checkout/plan').set(bearer('ada')));
    const { body } = await app.stranger
      .post((await checkout()).links.execute)
      .set(bearer('eve'))
      .expect(409);
    expect(body.code).toBe('plan_diverged');
    await app.stranger
      .post((await checkout()).links.execute)
      .set(bearer('ada'))
      .expect(200);
    expect(await app.dataSource.manager.find(Purchase)).toMatchObject([{ buyer: 'ada' }]);
  });

  it('lets only an approver approve', async () => {
    const { links } = (await app.stranger.post('/apply/plan').send({ email }).expect(200)).body;
    await app.stranger.post(links.execute).expect(403);
    await app.stranger.post(`${links.self}/approve`).expect(401);
    await app.stranger.post(`${links.self}/approve`).set(bearer('eve')).expect(404);
    await app.stranger
      .get(links.self)
      .accept('html')
      .expect(200, /through a public route[^]*>Approve</);
    await app.stranger.post(`${links.self}/approve`).set(bearer('iris')).expect(200);
    await app.stranger.post(links.execute).expect(200);
    expect(await accounts()).toEqual([email]);
  });

  it('tells the holder that a plan is approved, and not by whom', async () => {
    const { links } = (await app.stranger.post('/apply/plan').send({ email }).expect(200)).body;
    const approved = await app.stranger.post(`${links.self}/approve`).set(bearer('iris'));
    expect(approved.body.approval.approved_by).toBe('iris');
    const read = await app.stranger.get(links.self).expect(200);
    expect(renderPlan(read.body)).toContain('approved at');
    const page = await app.stranger
      .get(links.self)
      .accept('html')
      .expect(200, /Approved at/);
    const revoked = await app.stranger.delete(links.self).expect(200);
    for (const { text } of [read, page, revoked]) expect(text).not.toContain('iris');
  });

  it('tells the holder to try again when the plan cannot be looked up', async () => {
    const { links } = await ready(app, signUp());
    await app.dataSource.query('ALTER TABLE plannable.approval RENAME TO away');
    const { body } = await app.stranger.post(links.execute);
    await app.dataSource.query('ALTER TABLE plannable.away RENAME TO approval');
    expect(body.code).toBe('busy');
    await app.stranger.post(links.execute).expect(200);
  });
});
