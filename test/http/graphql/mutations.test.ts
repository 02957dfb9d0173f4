import request from 'supertest';
import { until } from '../../support/until.js';
import { add, blockers, calls, hooks, mails, rename, startBlog, type Blog } from './blog-app.js';

describe.each([
  ['code first on Express', {}],
  [
    'schema first on Fastify, under a prefix and a path of its own',
    {
      platform: 'fastify' as const,
      schemaFirst: true,
      graphql: { path: 'gql', useGlobalPrefix: true, fieldResolverEnhancers: ['guards', 'interceptors'] },
      configure: (app) => app.setGlobalPrefix('api'),
      path: '/api/gql',
    },
  ],
])('%s', (_name, setup: Parameters<typeof startBlog>[0] & object) => {
  const path = setup.path ?? '/graphql';
  let blog: Blog;
  let before;
  beforeAll(async () => void (blog = await startBlog(setup)));
  beforeEach(async () => void (before = await blog.reset().then(blog.rows)));
  afterAll(() => blog.close());

  it("gives one plan for a document's mutations, whose execution is the direct call", async () => {
    const document = `mutation { a: ${add('Third')} ${rename('Renamed')} b: ${add('Fourth')} }`;
    const { body: plan } = await blog.preview(document).expect(200);
    expect(plan).toMatchObject({ status: 'ready', operation: 'posts_add_post + posts_rename' });
    expect(plan.changes.map(({ table, action, count }) => `${action} ${count} ${table}`).toSorted()).toEqual([
      'insert 2 post',
      'update 1 author',
      'update 1 post',
    ]);
    expect(plan.effects).toMatchObject([{ type: 'mail', count: 2 }]);
    expect([await blog.rows(), mails]).toEqual([before, []]);

    const { body: execution } = await blog.execute(plan).expect(200);
    await until(() => mails.length === 2);
    const executed = await blog.rows();
    expect((await blog.execute(plan)).body).toEqual({ ...execution, replayed: true });

    await blog.reset();
    const direct = await blog.direct(document);
    expect(direct.body.data.b).toEqual({ id: 4, title: 'Fourth', author: { name: 'ada', posts: 4 } });
    expect(execution.result).toMatchObject({ status: direct.status, body: direct.body });
    expect(executed).toEqual(await blog.rows());
  });

  it('is stale once a row that only a field resolver loaded has changed', async () => {
    const document = `mutation { renamePost(id: 1, title: "New") { author { posts } } nudge(to: "bob") }`;
    const { body: plan } = await blog.preview(document);
    await blog.dataSource.query(`UPDATE author SET posts = 9 WHERE name = 'ada'`);
    expect((await blog.execute(plan)).body.code).toBe('plan_stale');
  });

  it("gives each try at an execution new DataLoaders, with none of the last try's rows", async () => {
    const { body: plan } = await blog.preview(`mutation { ${add('Third')} }`);
    hooks.afterPost = async (db) => {
      delete hooks.afterPost;
      await db.query(`SELECT conflict()`);
    };
    await blog.dataSource.query(`CREATE OR REPLACE FUNCTION conflict() RETURNS int STABLE LANGUAGE plpgsql AS
      $$ BEGIN RAISE 'conflict' USING ERRCODE = '40001'; END $$`);
    const { body: execution } = await blog.execute(plan).expect(200);
    expect(calls).toEqual(['addPost', 'addPost', 'addPost']);
    expect(execution.result.body.data.addPost.author.posts).toBe(3);
    expect((await blog.rows()).authors[0].posts).toBe(3);
  });

  it.each([
    ['a pipe', add('No'), ['bad_request', '/addPost/title']],
    ['an HttpException', `x: ${rename('taken')}`, ['title_taken', '/x']],
    ['a GraphQLError', rename('rude'), ['RUDE_TITLE', '/renamePost']],
    ['any other error', rename('broken'), ['mutation_failed', '/renamePost']],
    ['a constraint', rename('Second'), ['unique_violation', null]],
    ['a mutation after one that wrote', `${add('Third')} ${rename('rude')}`, ['RUDE_TITLE', '/renamePost']],
  ])('is blocked by the error of %s', async (_kind, mutations, blocker) => {
    const { body: plan } = await blog.preview(`mutation { ${mutations} }`).expect(200);
    expect(plan).toMatchObject({ status: 'blocked', plan_id: null, changes: [] });
    expect(blockers(plan)).toEqual([blocker]);
    expect(await blog.rows()).toEqual(before);
  });

  it('lists the error of each mutation that fails', async () => {
    const { body: plan } = await blog.preview(`mutation { a: ${rename('rude')} b: ${rename('taken')} }`);
    expect(blockers(plan).flat()).toEqual(['RUDE_TITLE', '/a', 'title_taken', '/b']);
  });

  it('commits no mutation if one of them fails at execute, and stays ready', async () => {
    const { body: plan } = await blog.preview(`mutation { ${rename('New')} ${add('Third')} }`);
    hooks.afterPost = () => Promise.reject(new Error('Out of ink.'));
    expect((await blog.execute(plan)).body.code).toBe('execution_failed');
    expect([await blog.rows(), mails]).toEqual([before, []]);
    delete hooks.afterPost;
    await blog.execute(plan).expect(200);
  });

  it.each([
    ['the first guard', 'removePost(id: 1)'],
    ["a later mutation's guard", `${add('Third')} removePost(id: 1)`],
    ['a guard, before a mutation that passes', `x: ${rename('secret')} ${add('Third')}`],
  ])('passes on the denial of %s, with no plan and no data', async (_kind, mutations) => {
    const { body } = await blog.preview(`mutation { ${mutations} }`).expect(403);
    expect(body).toEqual({
      errors: [expect.objectContaining({ extensions: expect.objectContaining({ code: 'FORBIDDEN' }) })],
    });
    expect(await blog.rows()).toEqual(before);
  });

  it('answers 401 without credentials, and keeps a plan from other callers', async () => {
    const query = `mutation { ${add('Third')} }`;
    const { body } = await request(blog.url).post(`${path}/plan`).send({ query }).expect(401);
    expect(body.errors[0].extensions.code).toBe('UNAUTHENTICATED');
    const { body: plan } = await blog.preview(query);
    await request(blog.url).post(plan.links.execute).expect(401);
    await blog.execute(plan, 'bob').expect(404);
  });

  it('asks the guards again at execute', async () => {
    await blog.dataSource.query('UPDATE author SET editor = true');
    const { body: plan } = await blog.preview('mutation { removePost(id: 1) }');
    await blog.dataSource.query('UPDATE author SET editor = false');
    await blog.execute(plan).expect(403);
    expect((await blog.http.get(plan.links.self)).body.status).toBe('ready');
  });

  it.each([
    ['after a plannable one', `mutation { ${add('Third')} wipe }`, {}],
    ["under a plannable one's name", 'mutation { addPost: wipe }', {}],
    [
      'in fragments',
      `mutation { ${add('Third')} ...A } fragment A on Mutation { ... { ...B } } fragment B on Mutation { wipe }`,
      {},
    ],
    [
      'that is skipped only once',
      `mutation { ${add('Third')} ...A @skip(if: true) ...A } fragment A on Mutation { wipe }`,
      {},
    ],
    [
      "that a variable's default includes",
      `mutation ($all: Boolean = true) { ${add('Third')} wipe @include(if: $all) }`,
      {},
    ],
    [
      'that operationName selects',
      `mutation A { ${add('Third')} } mutation B { wipe }`,
      { operationName: 'B' },
    ],
    ['that is a query', '{ posts { id } }', {}],
    ['that is only __typename', 'mutation { __typename }', {}],
  ])('refuses, before anything runs, a field %s', async (_kind, query, extra) => {
    expect((await blog.preview(query, extra).expect(404)).body.code).toBe('operation_not_found');
    expect([calls, await blog.rows()]).toEqual([[], before]);
  });

  it.each([
    [
      'is skipped',
      `mutation ($dry: Boolean!) { __typename wipe @skip(if: $dry) ${add('Third')} }`,
      { variables: { dry: true } },
    ],
    ['is not included', `mutation { ... @include(if: false) { wipe } ${add('Third')} ${add('Third')} }`, {}],
    ['is in another operation', `mutation A { ${add('Third')} } mutation B { wipe }`, { operationName: 'A' }],
  ])('plans a document whose unplannable mutation %s', async (_kind, query, extra) => {
    const { body: plan } = await blog.preview(query, extra);
    expect(plan).toMatchObject({ status: 'ready', operation: 'posts_add_post' });
    await blog.execute(plan).expect(200);
    expect(calls).toEqual(['addPost', 'addPost']);
  });

  it.each([
    ['a syntax error', 'mutation { wipe', {}],
    ['an unknown field', 'mutation { nothing }', {}],
    ['an unfit variable', 'mutation ($id: Int!) { removePost(id: $id) }', { variables: { id: 'x' } }],
    ['several operations and no name', 'mutation A { wipe } mutation B { wipe }', {}],
    ['no query', undefined, {}],
  ])('answers %s as the direct call does', async (_kind, query, extra) => {
    const [previewed, direct] = [await blog.preview(query!, extra), await blog.direct(query!, extra)];
    expect([previewed.status, previewed.body]).toEqual([400, direct.body]);
    expect(calls).toEqual([]);
  });

  it('refuses a batch before anything runs', async () => {
    const batch = [{ query: `mutation { ${add('Third')} }` }, { query: 'mutation { wipe }' }];
    expect((await blog.http.post(`${path}/plan`).send(batch).expect(415)).body.code).toBe('unsupported_body');
    expect([calls, await blog.rows()]).toEqual([[], before]);
  });
});
