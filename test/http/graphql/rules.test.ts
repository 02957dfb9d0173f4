import { Planner } from 'nestjs-plannable';
import { PlanClient } from 'nestjs-plannable/client';
import { add, mails, rename, startBlog, type Blog } from './blog-app.js';

let blog: Blog;
let before;
const ended: string[] = [];
beforeAll(async () => {
  const canApprove = ({ user }, { operation }) =>
    user.id === 'boss' || (user.id === 'deputy' && operation !== 'posts_set_editor');
  const isolation = (operation, caller) =>
    operation === 'posts_rename' && caller === 'bob' ? 'serializable' : undefined;
  const plugin = {
    requestDidStart: async () => ({ willSendResponse: async ({ source }) => void ended.push(source) }),
  };
  blog = await startBlog({
    options: { canApprove, policy: { version: '1', isolation } },
    graphql: { plugins: [plugin] },
  });
});
beforeEach(async () => void (before = await blog.reset().then(blog.rows)));
afterAll(() => blog.close());

const planOf = async (mutations: string, user = 'ada') =>
  (await blog.preview(`mutation { ${mutations} }`, {}, user)).body;
const twice = `a: ${rename('One')} b: ${rename('Two')}`;

describe('a plan of several mutations', () => {
  it("has the strictest isolation of its operations and of the policy's", async () => {
    expect((await planOf(twice)).isolation).toBe('snapshot');
    expect((await planOf(`${rename('One')} ${add('Third')}`)).isolation).toBe('serializable');
    expect((await planOf(twice, 'bob')).isolation).toBe('serializable');
    expect((await planOf(`${rename('One')} nudge(to: "bob")`)).isolation).toBe('coordinated');
  });

  it('has the shortest ttl', async () => {
    const { expires_at } = await planOf(`${add('Third')} ${rename('One')}`);
    expect(Date.parse(expires_at) - Date.now()).toBeGreaterThan(50_000);
    expect(Date.parse(expires_at) - Date.now()).toBeLessThanOrEqual(60_000);
  });

  it("is not described by one mutation's summary", async () => {
    expect((await planOf(rename('One'))).summary).toBe('Renames a post');
    expect((await planOf(`${rename('One')} ${add('Third')}`)).summary).toMatch(/author/);
  });

  it('shows a value only if every operation does', async () => {
    expect(JSON.stringify(await planOf(`${rename('Visible')} ${add('Third')}`))).toContain('Visible');
    const plan = await planOf(`${rename('Visible')} nudge(to: "bob")`);
    const { body: execution } = await blog.execute(plan).expect(200);
    expect(JSON.stringify([plan, execution.changes])).not.toContain('Visible');
  });

  it.each([
    ['first', `removePostsOf(name: $name) ${rename('One')}`],
    ['later', `${rename('One')} removePostsOf(name: $name)`],
  ])("asks the %s mutation's authorize, with its arguments", async (_place, mutations) => {
    const document = `mutation ($name: String!) { ${mutations} }`;
    const refused = await blog.preview(document, { variables: { name: 'bob' } });
    expect([refused.status, refused.body.code]).toEqual([403, 'not_authorized']);
    await blog.preview(document, { variables: { name: 'ada' } }).expect(200);
  });

  it("lets a later mutation's guard see what the earlier ones wrote", async () => {
    expect((await planOf('setEditor(editor: true) removePost(id: 1)')).status).toBe('awaiting_approval');
    await blog.dataSource.query('UPDATE author SET editor = true');
    await blog.preview('mutation { setEditor(editor: false) removePost(id: 1) }').expect(403);
  });

  it.each([
    ['coming second', `${rename('One')} setEditor(editor: true)`],
    ['hiding its values behind another', 'setEditor(editor: true) nudge(to: "bob")'],
    ['being undone', 'a: setEditor(editor: true) removePost(id: 1) b: setEditor(editor: false)'],
    ['being split', `removePostsOf(name: "bob") ${add('Third')}`],
  ])('does not let a mutation avoid approval by %s', async (kind, mutations) => {
    const user = kind === 'being split' ? 'bob' : 'ada';
    const plan = await planOf(mutations, user);
    expect(plan.status).toBe('awaiting_approval');
    expect((await blog.execute(plan, user)).body.code).toBe('approval_required');
    await blog.as('boss').post(`${plan.links.self}/approve`).expect(200);
    await blog.execute(plan, user).expect(200);
  });

  it('is approved only by someone who may approve each of its operations', async () => {
    const plan = await planOf(`${rename('One')} setEditor(editor: true)`);
    await blog.as('deputy').post(`${plan.links.self}/approve`).expect(404);
    const page = await blog.as('boss').get(plan.links.self).accept('text/html').expect(200);
    expect(page.text).toContain('Posts rename + posts set editor');
    expect(page.text).toContain('Changes 1 author row');
  });

  it('counts wrong guesses against the operation, whatever comes along', async () => {
    for (let guess = 0; guess < 5; guess++)
      expect((await planOf(`redeem(code: "${guess}") ${rename('One')}`, 'eve')).status).toBe('blocked');
    expect((await planOf('nudge(to: "bob") redeem(code: "5")', 'eve')).code).toBe('too_many_attempts');
  });

  it("does not take an earlier mutation's write for a counted guess", async () => {
    for (let tries = 0; tries < 6; tries++)
      expect((await planOf(`${add('Third')} ${rename('rude')}`, 'bob')).status).toBe('blocked');
  });
});

describe('a direct call', () => {
  it.each([
    ['direct: false', 'nudge(to: "bob")', 'plan_required'],
    ['approval', 'setEditor(editor: true)', 'plan_required'],
    ['authorize', 'removePostsOf(name: "bob")', 'not_authorized'],
  ])('is refused by %s', async (_option, mutation, code) => {
    const { body } = await blog.direct(`mutation { ${mutation} }`);
    expect(body.errors).toMatchObject([{ extensions: { code, repair: expect.any(String) } }]);
    expect([await blog.rows(), mails]).toEqual([before, []]);
  });

  it('runs where the rules allow it', async () => {
    expect((await blog.direct('mutation { removePostsOf(name: "ada") }')).body).toEqual({
      data: { removePostsOf: true },
    });
  });
});

it('Planner refuses a mutation, whose guards it would skip', async () => {
  await expect(
    blog.app.get(Planner).preview('posts_remove_post', [1], { caller: 'ada' }),
  ).rejects.toMatchObject({
    code: 'operation_not_found',
  });
});

it("Apollo's plugins see a request end that is held and never run", async () => {
  const document = `mutation { ${rename('Ends')} }`;
  const { body: plan } = await blog.preview(document);
  await blog.dataSource.query(`UPDATE post SET title = 'Moved' WHERE id = 1`);
  expect((await blog.execute(plan)).body.code).toBe('plan_stale');
  expect(ended.filter((source) => source === document)).toHaveLength(2);
});

it('the client previews and executes a mutation, and throws a denial', async () => {
  const client = new PlanClient({ baseUrl: blog.url, headers: { authorization: 'Bearer ada' } });
  const preview = (mutation: string) =>
    client.preview('POST', '/graphql', { body: { query: `mutation { ${mutation} }` } });
  const { result } = await client.execute(await preview(rename('One')));
  expect(result.body).toEqual({ data: { renamePost: { title: 'One' } } });
  await expect(preview('removePost(id: 1)')).rejects.toMatchObject({ status: 403 });
});
