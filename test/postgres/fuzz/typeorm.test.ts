import fc from 'fast-check';
import { In, LessThan } from 'typeorm';
import { Author, entities, Post, Tag } from '../entities.js';
import { dump } from '../../support/dump.js';
import { startScriptedApp, type Lab } from '../../support/scripted-app.js';

const numRuns = Math.ceil(Number(process.env.FUZZ_SEQUENCES ?? 2000) / 50);
const seed = Number(process.env.FUZZ_SEED ?? 20_270_102);

const SEED = `
  TRUNCATE author, post, tag RESTART IDENTITY CASCADE;
  INSERT INTO author (name, version) VALUES ('a', 1), ('b', 1);
  INSERT INTO post (title, "authorId") VALUES ('a', 1), ('b', 1), ('c', 2);
  INSERT INTO tag (label) VALUES ('a'), ('b');
  INSERT INTO post_tags_tag SELECT post.id, tag.id FROM post JOIN tag ON label <= title`;

const name = fc.constantFrom('a', 'b', 'c', 'd', 'a name that is far too long');
const oldest = { id: 'ASC' } as const;

/** Each call takes two names and a number. Rows are found by name, since ids differ between a preview and a real run. */
const CALLS = {
  saveAuthorWithPosts: (manager, x, y, n) =>
    manager.save(
      manager.create(Author, {
        name: x,
        posts: Array.from({ length: n }, (_, at) => ({ title: y, views: at })),
      }),
    ),
  insertPost: async (manager, x, y) =>
    manager.insert(Post, { title: x, author: await manager.findOneBy(Author, { name: y }) }),
  renameAuthor: async (manager, x, y) =>
    manager.save(Object.assign(await manager.findOneByOrFail(Author, { name: x }), { name: y })),
  retag: async (manager, x, y, n) => {
    const post = await manager.findOneOrFail(Post, {
      where: { title: x },
      relations: { tags: true },
      order: oldest,
    });
    const tag = (await manager.findOneBy(Tag, { label: y })) ?? manager.create(Tag, { label: y });
    await manager.save(Object.assign(post, { tags: n > 0 ? [tag] : [] }));
  },
  orphanPosts: async (manager, x, _y, n) => {
    const author = await manager.findOneOrFail(Author, {
      where: { name: x },
      relations: { posts: true },
      order: { posts: oldest },
    });
    await manager.save(Object.assign(author, { posts: author.posts.slice(0, n) }));
  },
  update: (manager, x, y, n) => manager.update(Post, { title: In([x, y]) }, { views: n }),
  increment: (manager, x, _y, n) => manager.increment(Post, { title: x }, 'views', n),
  upsert: (manager, x, y, n) =>
    manager.upsert(
      Tag,
      [
        { label: x, uses: n },
        { label: y, uses: 1 },
      ],
      ['label'],
    ),
  orIgnore: (manager, x, y) =>
    manager
      .createQueryBuilder()
      .insert()
      .into(Tag)
      .values([{ label: x }, { label: y }])
      .orIgnore()
      .execute(),
  deleteAuthor: (manager, x) => manager.delete(Author, { name: x }),
  removeTags: async (manager, x, y) => manager.remove(await manager.findBy(Tag, { label: In([x, y]) })),
  softDelete: (manager, _x, _y, n) => manager.softDelete(Post, { views: LessThan(n) }),
  restore: (manager, x) => manager.restore(Post, { title: x }),
};

const call = fc.tuple(fc.constantFrom(...Object.keys(CALLS)), name, name, fc.nat(2));

/** A step is calls made one by one, or in a transaction that commits or rolls back. */
const steps = fc.array(
  fc.record({
    calls: fc.array(call, { minLength: 1, maxLength: 3 }),
    within: fc.constantFrom('nothing', 'commit', 'rollback'),
  }),
  { minLength: 1, maxLength: 3 },
);

/** Everything that the entities hold, but for ids and times. */
async function state(manager) {
  const authors = await manager.find(Author, {
    relations: { posts: { tags: true } },
    withDeleted: true,
    order: { ...oldest, posts: oldest },
  });
  const labels = (tags) => tags.map(({ label, uses }) => `${label}:${uses}`).toSorted();
  return {
    tags: labels(await manager.find(Tag)),
    authors: authors.map((author) => [
      author.name,
      author.version,
      author.posts.map((post) => [post.title, post.views, !post.deletedAt, labels(post.tags)]),
    ]),
  };
}

async function play(dataSource, program) {
  const seen = [];
  for (const { calls, within } of program) {
    const work = async (manager) => {
      for (const [kind, ...args] of calls) seen.push((await CALLS[kind](manager, ...args))?.affected);
      if (within === 'rollback') throw new RangeError('Rolled back on purpose');
    };
    await (within === 'nothing' ? work(dataSource.manager) : dataSource.transaction(work)).catch((error) =>
      seen.push([error.name, error.code, error.constraint]),
    );
  }
  return { seen, state: await state(dataSource.manager) };
}

let lab: Lab;
beforeAll(async () => void (lab = await startScriptedApp({ entities })));
afterAll(() => lab.close());

it(
  `previews and executes ${numRuns} generated sequences of TypeORM calls as a direct call runs them`,
  async () => {
    let changing = 0;
    await fc.assert(
      fc.asyncProperty(steps, async (program) => {
        const runs = {};
        const handler = async (dataSource, plan) => void (runs[plan.mode] = await play(dataSource, program));
        await lab.dataSource.query(SEED);
        await lab.direct(handler).expect(201);
        await lab.dataSource.query(SEED);
        const before = await dump(lab.dataSource);
        const { plan } = await lab.run(handler);
        const after = await dump(lab.dataSource);

        expect(runs).toEqual({ direct: runs.direct, preview: runs.direct, execute: runs.direct });
        expect(await state(lab.dataSource.manager)).toEqual(runs.direct.state);
        for (const [table, rows] of Object.entries(after.tables)) {
          const planned = (action) =>
            plan.changes
              .filter((group) => `public.${group.table}` === table && group.action === action)
              .reduce((sum, { count }) => sum + count, 0);
          expect(rows.length - before.tables[table].length).toBe(planned('insert') - planned('delete'));
        }
        if (plan.changes.length > 0) changing++;
      }),
      { seed, numRuns },
    );
    expect(changing).toBeGreaterThan(numRuns / 3);
  },
  numRuns * 5000,
);
