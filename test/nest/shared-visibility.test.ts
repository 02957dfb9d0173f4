import { Controller, Post, UseGuards } from '@nestjs/common';
import { Plannable } from 'nestjs-plannable';
import { Column, DataSource, Entity, PrimaryGeneratedColumn } from 'typeorm';
import { NameGuard, startApp, type TestApp } from '../support/app.js';

@Entity()
class Author {
  @PrimaryGeneratedColumn() id!: number;
  @Column('text') name!: string;
  @Column('int', { default: 0 }) visits!: number;
  @Column('int', { default: 0 }) likes!: number;
}

@Entity()
class Article {
  @PrimaryGeneratedColumn() id!: number;
  @Column('text') byline!: string;
  @Column('int') lot!: number;
  @Column('int') shelf!: number;
}

let draws = 0;

@Controller()
@UseGuards(NameGuard)
class ArticlesController {
  constructor(private readonly db: DataSource) {}

  @Post('bare')
  @Plannable()
  bare() {
    return this.write(1);
  }

  @Post('own')
  @Plannable({ show: [Author], volatile: ['Article.shelf'], ignoreReads: ['Author.likes'] })
  own() {
    return this.write(++draws);
  }

  private async write(shelf: number) {
    const { name } = await this.db.manager.findOneByOrFail(Author, { id: 1 });
    await this.db.manager.insert(Article, { byline: name, lot: ++draws, shelf });
    await this.db.manager.insert(Author, { name: 'Guest' });
  }
}

let app: TestApp;
beforeAll(async () => {
  app = await startApp({
    entities: [Author, Article],
    controllers: [ArticlesController],
    options: { show: [Article], volatile: ['Article.lot'], ignoreReads: ['Author.visits'] },
  });
  await app.dataSource.manager.insert(Author, { name: 'Ada' });
});
afterAll(() => app.close());

const preview = async (path: string) => (await app.http.post(`/${path}/plan`).expect(200)).body;
const inserted = (plan, name: string) => plan.changes.find(({ table }) => table === name).rows[0].after;
const bump = (column: string) => app.dataSource.manager.increment(Author, { id: 1 }, column, 1);
const UNKNOWN = { $unknown: expect.any(String) };

it("gives a bare operation the module's lists", async () => {
  const plan = await preview('bare');
  expect(inserted(plan, 'article')).toMatchObject({ byline: 'Ada', lot: UNKNOWN, shelf: 1 });
  await bump('visits');
  await app.http.post(plan.links.execute).expect(200);
});

it("adds an operation's own lists to the module's", async () => {
  const plan = await preview('own');
  expect(inserted(plan, 'article')).toMatchObject({ byline: 'Ada', lot: UNKNOWN, shelf: UNKNOWN });
  expect(inserted(plan, 'author').name).toBe('Guest');
  await bump('visits');
  await bump('likes');
  await app.http.post(plan.links.execute).expect(200);
});

it("keeps one operation's lists from the others", async () => {
  const plan = await preview('bare');
  expect(inserted(plan, 'author').name).toEqual({ $hidden: true });
  await bump('likes');
  expect((await app.http.post(plan.links.execute).expect(409)).body.code).toBe('plan_stale');
});
