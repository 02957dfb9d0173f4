import { randomUUID } from 'node:crypto';
import { In, Like } from 'typeorm';
import { dump } from '../support/dump.js';
import { outline, startScriptedApp, type Handler, type Lab } from '../support/scripted-app.js';
import { Author, entities, Photo, Post, Tag, trees, Upload } from './entities.js';

const SEED = `
  INSERT INTO author (name, version) VALUES ('Ann', 1), ('Bob', 1);
  INSERT INTO post (title, "authorId", "deletedAt") VALUES ('one', 1, NULL), ('two', 1, NULL), ('gone', 2, '2020-01-01');
  INSERT INTO tag (id, label) VALUES ('00000000-0000-0000-0000-000000000001', 'old');
  INSERT INTO post_tags_tag VALUES (1, '00000000-0000-0000-0000-000000000001')`;

let lab: Lab;
beforeAll(async () => void (lab = await startScriptedApp({ entities })));
afterAll(() => lab.close());
beforeEach(() => lab.reset(SEED));

/** The stored rows, without the values that differ between any two runs. */
async function storedRows() {
  const text = JSON.stringify((await dump(lab.dataSource)).tables, (name, value) =>
    /^(created|updated)At$/.test(name) ? undefined : value,
  );
  const masked = text
    .replaceAll(/\w{8}-\w{4}-4\w{3}-\w{4}-\w{12}/g, 'uuid')
    .replaceAll(/20(?!20)\d\d-[^"]+/g, 'now');
  return Object.entries(JSON.parse(masked)).map(([table, rows]) => [
    table,
    rows.map((row) => JSON.stringify(row)).toSorted(),
  ]);
}

/** The handler returns what it read back, which must be the same in a preview, an execution and a direct call. */
async function expectSameAsDirect(handler: Handler, prepare?: Handler) {
  const seen = {};
  const recording: Handler = async (dataSource, plan) => (seen[plan.mode] = await handler(dataSource, plan));
  if (prepare) await lab.direct(prepare).expect(201);
  const { plan } = await lab.run(recording);
  const executed = await storedRows();

  await lab.reset(SEED);
  if (prepare) await lab.direct(prepare).expect(201);
  await lab.direct(recording).expect(201);
  expect(seen).toEqual({ preview: seen.direct, execute: seen.direct, direct: seen.direct });
  expect(executed).toEqual(await storedRows());
  return plan;
}

const titles = async ({ manager }) =>
  (await manager.find(Post, { order: { id: 'ASC' } })).map(({ title, views }) => `${title}:${views}`);

const cases: [string, Handler, string[]][] = [
  [
    'save with relation cascades, listeners, embedded columns and transformers',
    async ({ manager }) => {
      const posts = [{ title: 'x', tags: [{ label: 'p' }, { label: 'q' }] }, { title: 'y' }];
      const { id } = await manager.save(manager.create(Author, { name: 'Cy', aliases: ['c', 'y'], posts }));
      const found = await manager.findOneOrFail(Author, {
        where: { id },
        relations: { posts: { tags: true } },
        order: { posts: { id: 'ASC', tags: { label: 'ASC' } } },
      });
      return [
        found.slug,
        found.address.city,
        found.aliases,
        found.posts.map(({ tags }) => tags.map(({ label }) => label)),
      ];
    },
    ['insert author x1', 'insert post x2', 'insert tag x2', 'insert post_tags_tag x2'],
  ],
  [
    'save of a changed entity, twice',
    async ({ manager }) => {
      const author = await manager.findOneByOrFail(Author, { id: 1 });
      for (const name of ['Anna', 'Anne']) await manager.save(Object.assign(author, { name }));
      return author.version;
    },
    ['update author x1'],
  ],
  [
    'save that replaces many-to-many links',
    async ({ manager }) => {
      const post = await manager.findOneOrFail(Post, { where: { id: '1' }, relations: { tags: true } });
      await manager.save(Object.assign(post, { tags: [manager.create(Tag, { label: 'new' })] }));
    },
    ['insert tag x1', 'insert post_tags_tag x1', 'delete post_tags_tag x1'],
  ],
  [
    'orphan removal',
    async (dataSource) => {
      const author = await dataSource.manager.findOneOrFail(Author, {
        where: { id: 1 },
        relations: { posts: true },
      });
      await dataSource.manager.save(
        Object.assign(author, { posts: author.posts.filter(({ title }) => title === 'two') }),
      );
      return titles(dataSource);
    },
    ['delete post x1', 'delete post_tags_tag x1 (cascade from post)'],
  ],
  [
    'insert, update and increment',
    async (dataSource) => {
      const posts = dataSource.getRepository(Post);
      const { identifiers } = await posts.insert({ title: 'new', author: { id: 2 } });
      const { affected } = await posts.update({ title: Like('%o%') }, { views: 5 });
      await posts.increment({ id: In(['1', identifiers[0].id]) }, 'views', 2);
      return [
        affected,
        await titles(dataSource),
        await posts.sum('views'),
        await posts.existsBy({ views: 7 }),
      ];
    },
    ['insert post x1', 'update post x3'],
  ],
  [
    'delete',
    async (dataSource) => [(await dataSource.manager.delete(Author, 1)).affected, await titles(dataSource)],
    [
      'delete author x1',
      'delete post x2 (cascade from author)',
      'delete post_tags_tag x1 (cascade from post)',
    ],
  ],
  [
    'remove',
    async ({ manager }) => {
      await manager.remove(await manager.findBy(Post, { title: 'two' }));
    },
    ['delete post x1'],
  ],
  [
    'soft delete and restore',
    async (dataSource) => {
      await dataSource.manager.softDelete(Post, { title: 'one' });
      await dataSource.manager.softRemove(await dataSource.manager.findOneByOrFail(Post, { title: 'two' }));
      await dataSource.manager.restore(Post, { title: 'gone' });
      return titles(dataSource);
    },
    ['update post x2', 'update post x1'],
  ],
  [
    'upsert',
    async ({ manager }) => {
      await manager.upsert(
        Tag,
        [
          { label: 'old', uses: 3 },
          { label: 'new', uses: 1 },
        ],
        ['label'],
      );
      await manager.upsert(
        Tag,
        { label: 'old', uses: 3 },
        { conflictPaths: ['label'], skipUpdateIfNoValuesChanged: true },
      );
      return (await manager.find(Tag, { order: { label: 'ASC' } })).map(({ uses }) => uses);
    },
    ['update tag x1', 'insert tag x1'],
  ],
  [
    'orIgnore',
    async (dataSource) =>
      (
        await dataSource
          .createQueryBuilder()
          .insert()
          .into(Tag)
          .values([{ label: 'old' }, { label: 'new' }])
          .orIgnore()
          .execute()
      ).raw.length,
    ['insert tag x1'],
  ],
  [
    'the query builders',
    async (dataSource) => {
      const { raw } = await dataSource
        .createQueryBuilder()
        .update(Post)
        .set({ views: () => 'views + length(title)' })
        .where('"authorId" = :id', { id: 1 })
        .returning('views')
        .execute();
      const page = await dataSource.manager
        .createQueryBuilder(Author, 'a')
        .leftJoinAndSelect('a.posts', 'p')
        .where('p.views > 0')
        .orderBy('a.id')
        .take(5)
        .getManyAndCount();
      return [raw.map(({ views }) => views), page[0].map(({ posts }) => posts.length), page[1]];
    },
    ['update post x2'],
  ],
  [
    'the relation builder',
    async (dataSource) => {
      const tags = dataSource.createQueryBuilder().relation(Post, 'tags');
      await tags.of('2').add('00000000-0000-0000-0000-000000000001');
      await dataSource.createQueryBuilder().relation(Post, 'author').of('1').set(2);
      return (await tags.of('2').loadMany()).map(({ label }) => label);
    },
    ['insert post_tags_tag x1', 'update post x1'],
  ],
  ['BaseEntity', async () => (await Author.create({ name: 'Di' }).save()).slug, ['insert author x1']],
  [
    'table inheritance',
    async ({ manager }) => [
      (await manager.save(manager.create(Photo, { width: 3 }))).width,
      await manager.count(Photo),
    ],
    ['insert media x1'],
  ],
  [
    'a pessimistic lock',
    (dataSource) =>
      dataSource.transaction(async (manager) => {
        const author = await manager.findOneOrFail(Author, {
          where: { id: 1 },
          lock: { mode: 'pessimistic_write' },
        });
        return (await manager.save(Object.assign(author, { slug: 'locked' }))).version;
      }),
    ['update author x1'],
  ],
  [
    'a caught duplicate',
    async ({ manager }) => {
      const error = await manager.save(manager.create(Tag, { label: 'old' })).catch((caught) => caught);
      await manager.increment(Tag, { label: 'old' }, 'uses', 1);
      return [error.name, error.code, error.driverError.constraint, error.table, error.detail, error.message];
    },
    ['update tag x1'],
  ],
];

describe('a plan equals a direct call for', () => {
  it.each(cases)('%s', async (_name, handler, changes) => {
    expect(outline(await expectSameAsDirect(handler)).toSorted()).toEqual(changes.toSorted());
  });

  it.each(Object.entries(trees))('a %s tree', async (_kind, Node) => {
    const grow = async (dataSource, names, parent = null) => {
      const nodes = dataSource.getTreeRepository(Node);
      for (const name of names) parent = await nodes.save(nodes.create({ name, parent }));
      return parent;
    };
    const plan = await expectSameAsDirect(
      async (dataSource) => {
        const nodes = dataSource.getTreeRepository(Node);
        const leaf = await grow(dataSource, ['c', 'd'], await nodes.findOneByOrFail({ name: 'root' }));
        await nodes.save(Object.assign(await nodes.findOneByOrFail({ name: 'b' }), { parent: leaf }));
        const ancestors = await nodes.findAncestors(await nodes.findOneByOrFail({ name: 'b' }));
        return ancestors.map(({ name }) => name).toSorted();
      },
      (dataSource) => grow(dataSource, ['root', 'a', 'b']),
    );
    expect(plan.changes[0]).toMatchObject({ action: expect.any(String), count: expect.any(Number) });
    expect(JSON.stringify(plan.changes)).not.toMatch(/\b10\d{8}\b/);
  });
});

describe('a plan shows', () => {
  it('generated keys as unknowns that keep their identity', async () => {
    const { plan, execution } = await lab.run(async ({ manager }) => {
      const author = await manager.save(manager.create(Author, { name: 'Cy' }));
      await manager.insert(Post, { title: `by author ${author.id}`, author });
    });
    expect(plan.changes[1].rows[0]).toEqual({
      key: { id: { $unknown: 'post#1' } },
      revision: null,
      before: null,
      after: {
        id: { $unknown: 'post#1' },
        title: { $unknown: 'by author {author#1}' },
        views: 0,
        authorId: { $unknown: 'author#1' },
        createdAt: { $unknown: 'post.createdAt' },
        updatedAt: { $unknown: 'post.updatedAt' },
        deletedAt: null,
      },
    });
    expect(execution.changes[1].rows[0].after).toMatchObject({ id: '4', title: 'by author 3', authorId: 3 });
  });

  it('a key that the app made up as unknown', async () => {
    const { plan } = await lab.run(({ manager }) => {
      const id = randomUUID();
      return manager.insert(Upload, { id, url: `/files/${id}.png` });
    });
    expect(plan.changes[0].rows[0].after).toEqual({
      id: { $unknown: 'upload#1' },
      url: { $unknown: '/files/{upload#1}.png' },
    });
  });

  it('a soft delete as such, and only the columns that change', async () => {
    const { plan } = await lab.run(({ manager }) => manager.softDelete(Post, '1'));
    expect(plan.changes).toMatchObject([
      { action: 'update', soft_delete: true, columns: ['updatedAt', 'deletedAt'] },
    ]);
  });

  it('the version column as the revision', async () => {
    const { plan } = await lab.run(({ manager }) => manager.update(Author, 1, { name: 'Anna' }));
    expect(plan.changes[0].rows).toEqual([
      {
        key: { id: 1 },
        revision: '1',
        before: { name: 'Ann', version: 1 },
        after: { name: 'Anna', version: 2 },
      },
    ]);
  });
});
