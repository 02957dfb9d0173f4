import fc from 'fast-check';
import { verifyOperation } from 'nestjs-plannable/testing';
import { hooks, startBlog, type Blog } from '../http/graphql/blog-app.js';

let blog: Blog;
beforeAll(async () => void (blog = await startBlog()));
beforeEach(() => blog.reset());
afterAll(() => blog.close());

const ADD = 'addPost(input: { title: $title }) { id author { posts } }';

const verify = (mutations: string, titles: string[], numRuns = 8) =>
  verifyOperation({
    app: blog.app,
    request: () =>
      fc.constantFrom(...titles).map((title) => ({
        method: 'POST',
        path: '/graphql',
        headers: { authorization: 'Bearer ada' },
        body: { query: `mutation ($title: String!) { ${mutations} }`, variables: { title } },
      })),
    otherCaller: { authorization: 'Bearer bob' },
    ignoreMemory: ['calls'],
    numRuns,
    seed: 1,
  });

describe('the harness', () => {
  it('passes a sound mutation, whether it succeeds or has errors', async () => {
    const titles = ['New', 'taken', 'rude', 'broken', 'secret', 'Second'];
    const { cases, executable } = await verify('renamePost(id: 1, title: $title) { title }', titles, 16);
    expect(executable).toBeGreaterThan(0);
    expect(executable).toBeLessThan(cases);
  });

  it('passes a document of several mutations, and one that takes no direct call', async () => {
    expect(await verify(`${ADD} renamePost(id: 1, title: "New") { id }`, ['Third'], 2)).toMatchObject({
      changing: 2,
    });
    expect(await verify('nudge(to: $title)', ['bob'], 2)).toMatchObject({ changing: 2 });
  });

  it('finds a mutation that does not do what its plan says', async () => {
    hooks.afterPost = (db) =>
      db.query(`UPDATE author SET posts = $1 WHERE name = 'bob'`, [Math.floor(Math.random() * 1e6)]);
    await expect(verify(ADD, ['Third'])).rejects.toMatchObject({ law: 'planEqualsExecution' });
  });

  it('finds a mutation that writes and then refuses', async () => {
    await expect(verify('redeem(code: $title)', ['1234'])).rejects.toMatchObject({
      law: 'refusedCallWritesNothing',
    });
  });
});
