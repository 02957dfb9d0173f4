import { Column, Entity, PrimaryGeneratedColumn } from 'typeorm';
import { hasServer } from '../../support/database.js';
import { outline, startScriptedApp, type Lab } from '../../support/scripted-app.js';
import { trigger } from './definitions.js';

// Triggers in the shapes that real schemas have, under TypeORM.

@Entity()
class Article {
  @PrimaryGeneratedColumn('uuid') id: string;
  @Column('text') title: string;
  @Column('text', { nullable: true }) slug: string;
  @Column('text', { array: true, default: '{}' }) tags: string[];
  @Column('jsonb', { default: {} }) meta: object;
  @Column('timestamp', { default: () => 'now()' }) updated: Date;
}

let lab: Lab;
beforeAll(async () => {
  lab = await startScriptedApp({
    entities: [Article],
    plannable: { show: [Article, 'history', 'tag', 'stats'] },
  });
});
afterAll(() => lab.close());

const ROW = 'FOR EACH ROW';
const create =
  (...titles: string[]) =>
  (dataSource) =>
    dataSource.getRepository(Article).save(titles.map((title) => ({ title, tags: ['a', title] })));
const rowsOf = (plan, table: string) =>
  plan.changes.filter((group) => group.table === table).flatMap(({ rows }) => rows.map(({ after }) => after));

const HISTORY = `
  CREATE TABLE history (id bigserial PRIMARY KEY, source text, at timestamptz, tx bigint, client inet, action text, changed jsonb);
  CREATE FUNCTION remember() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public AS $body$
  DECLARE
    entry history; skipped text[] = ARRAY[]::text[];
  BEGIN
    IF TG_WHEN <> 'AFTER' THEN RAISE EXCEPTION 'AFTER only'; END IF;
    entry = ROW(nextval('history_id_seq'), TG_RELID::regclass::text, clock_timestamp(), txid_current(), inet_client_addr(), -- who
      substring(TG_OP, 1, 1), NULL);
    IF TG_ARGV[0] IS NOT NULL THEN skipped = TG_ARGV[0]::text[]; END IF;
    IF (TG_OP = 'UPDATE' AND TG_LEVEL = 'ROW') THEN
      SELECT jsonb_object_agg(n.key, n.value) INTO entry.changed
      FROM jsonb_each(to_jsonb(NEW.*) - skipped) n JOIN jsonb_each(to_jsonb(OLD.*)) o USING (key) WHERE n.value <> o.value;
      IF entry.changed IS NULL THEN RETURN NULL; END IF;
    ELSE
      entry.changed = to_jsonb(coalesce(NEW, OLD)) - skipped;
    END IF;
    INSERT INTO history VALUES (entry.*);
    RETURN NULL;
  END $body$;
  CREATE TRIGGER remember AFTER INSERT OR UPDATE OR DELETE ON article ${ROW} EXECUTE FUNCTION remember('{updated}');`;

it('follows a generic audit trigger, and keeps what it can know apart from what it cannot', async () => {
  await lab.reset(HISTORY);
  const { plan, execution, returned } = await lab.run(create('one', 'two'));
  expect(rowsOf(plan, 'history')).toMatchObject(
    Array(2).fill({ source: 'article', action: 'I', at: { $unknown: 'history.at' } }),
  );
  expect(rowsOf(execution, 'history').map(({ changed }) => changed.id)).toEqual(returned.map(({ id }) => id));

  const edit = await lab.run((dataSource) =>
    dataSource.query(`UPDATE article SET title = 'two', updated = '2020-01-01'`),
  );
  expect(rowsOf(edit.plan, 'history')).toMatchObject([{ action: 'U', changed: { title: 'two' } }]);
});

it('follows a trigger that looks for a free slug', async () => {
  await lab.reset(
    'CREATE UNIQUE INDEX ON article (slug);' +
      trigger(
        'slug',
        `BEFORE INSERT ON article ${ROW}`,
        `NEW.slug := base;
         WHILE EXISTS (SELECT 1 FROM article a WHERE a.slug = NEW.slug AND a.id <> NEW.id) LOOP n := n + 1; NEW.slug := base || '-' || n; END LOOP`,
        `base CONSTANT text := regexp_replace(lower(NEW.title), '\\W+', '-', 'g'); n int := 1;`,
      ),
  );
  const { plan } = await lab.run(create('A b', 'a B', 'c', 'a  b'));
  expect(rowsOf(plan, 'article').map(({ slug }) => slug)).toEqual(['a-b', 'a-b-2', 'c', 'a-b-3']);
});

it('follows triggers that upsert counters and give a new row a companion', async () => {
  await lab.reset(
    `CREATE TABLE tag (name text PRIMARY KEY, uses int, touched timestamptz);
     CREATE TABLE stats (article uuid PRIMARY KEY REFERENCES article ON DELETE CASCADE, views int DEFAULT 0);` +
      trigger('companion', `AFTER INSERT ON article ${ROW}`, 'INSERT INTO stats (article) VALUES (NEW.id)') +
      trigger(
        'tags',
        `AFTER INSERT ON article ${ROW}`,
        `INSERT INTO tag SELECT unnest(NEW.tags), 1, now() ON CONFLICT (name) DO UPDATE SET uses = tag.uses + 1, touched = excluded.touched`,
      ),
  );
  const { plan } = await lab.run(create('b', 'c'));
  expect(outline(plan)).toEqual([
    'insert article x2',
    'insert stats x2 (companion from article)',
    'insert tag x3 (tags from article)',
  ]);
  expect(plan.changes[1].rows.map(({ key }) => key.article)).toEqual([
    { $unknown: 'article#1' },
    { $unknown: 'article#2' },
  ]);
  expect(await lab.dataSource.query('SELECT name, uses FROM tag ORDER BY 1')).toEqual([
    { name: 'a', uses: 2 },
    { name: 'b', uses: 1 },
    { name: 'c', uses: 1 },
  ]);
});

it('follows a trigger that guards against itself with a setting, in each transaction anew', async () => {
  const body = `IF coalesce(current_setting('app.counted', true), '') = '' THEN
    PERFORM set_config('app.counted', 'yes', true); UPDATE stats SET views = views + 1; END IF`;
  await lab.reset(
    `CREATE TABLE stats (views int); INSERT INTO stats VALUES (0);` +
      trigger('once', `AFTER INSERT ON article ${ROW}`, body),
  );
  const handler = async (dataSource) => [await create('a', 'b')(dataSource), await create('c')(dataSource)];
  await lab.direct(handler).expect(201);
  expect(await lab.dataSource.query('TABLE stats')).toEqual([{ views: 2 }]);
  expect(rowsOf((await lab.run(handler)).plan, 'stats')).toEqual([{ views: 4 }]);
});

(hasServer ? describe : describe.skip)('with a server', () => {
  it('executes plans side by side whose triggers append to one table', async () => {
    await lab.reset(HISTORY);
    const plans = [];
    for (let made = 0; made < 12; made++) plans.push(await lab.preview(create('same')));
    const answers = await Promise.all(plans.map((plan) => lab.execute(plan)));
    expect(answers.map(({ status }) => status)).toEqual(plans.map(() => 200));
    const logged = answers.map(({ body }) => rowsOf(body, 'history')[0].changed.id);
    expect(logged).toEqual(answers.map(({ body }) => body.result.body.returned[0].id));
  });
});
