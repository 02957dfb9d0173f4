import { renderPlan } from 'nestjs-plannable';
import { startScriptedApp, type Lab } from '../../support/scripted-app.js';

const HIDDEN = { $hidden: true };
const MARK = 'planted';
const KEY = 'sk_' + `live_${MARK}0123456789`;
const URL = `https://ada:${MARK}` + '@example.com/in';
const HEADERS = JSON.stringify([
  { name: 'Authorization', value: `Bearer ${MARK}` },
  { name: 'Accept', value: '*/*' },
]);

let lab: Lab;
beforeAll(async () => {
  lab = await startScriptedApp({
    plannable: { show: ['hook', 'setting', { entity: 'listed', columns: ['url'] }] },
  });
});
beforeEach(() =>
  lab.reset(`
    CREATE TABLE hook (key text PRIMARY KEY, url text, mirrors text[], headers jsonb, copy text);
    CREATE TABLE setting (id serial PRIMARY KEY, name text, value text);
    CREATE TABLE listed (url text PRIMARY KEY);
    INSERT INTO hook VALUES ('${KEY}', '${URL}');
    INSERT INTO setting (name, value) VALUES ('smtp_password', '${MARK}'), ('theme', 'dark')`),
);
afterAll(() => lab.close());

/** The answer, with all of its plan's pages and the manifest. */
async function told(plan, answer = plan): Promise<string> {
  const first = answer.changes.flatMap(({ next }) => next ?? []);
  const paths = new Set<string>([plan.links.self, plan.links.manifest, ...first]);
  let all = JSON.stringify(answer) + renderPlan(plan);
  for (const path of paths) {
    const { text } = await lab.http.get(path).expect(200);
    for (const [, next] of text.matchAll(/"next":"([^"]+)"/g)) paths.add(next);
    all += text;
  }
  return all;
}

it('hides credentials in the keys, before and after of a table that is shown whole', async () => {
  const { plan, execution } = await lab.run(async (db) => {
    await db.query('SELECT * FROM hook');
    await db.query('UPDATE hook SET url = $1, mirrors = $2, headers = $3, copy = $4', [
      'https://example.com/in',
      [URL, 'https://example.org'],
      HEADERS,
      HEADERS,
    ]);
  });
  for (const answer of [plan, execution]) {
    const [{ key, before, after }] = answer.changes[0].rows;
    expect({ key, url: before.url }).toEqual({ key: { key: HIDDEN }, url: HIDDEN });
    expect(after).toEqual({
      url: 'https://example.com/in',
      mirrors: [HIDDEN, 'https://example.org'],
      headers: [
        { name: 'Authorization', value: HIDDEN },
        { name: 'Accept', value: '*/*' },
      ],
      copy: HIDDEN,
    });
    expect(await told(plan, answer)).not.toContain(MARK);
  }
  expect(plan.read_revisions.map(({ resource }) => resource)).toEqual(['hook']);
  expect(await lab.dataSource.query('SELECT copy FROM hook')).toEqual([{ copy: HEADERS }]);
});

it('hides a setting by its name, even when the update leaves the name out', async () => {
  const { plan } = await lab.run((db) => db.query(`UPDATE setting SET value = value || '!'`));
  expect(plan.changes[0].rows.map(({ before, after }) => [before!.value, after!.value])).toEqual([
    [HIDDEN, HIDDEN],
    ['dark', 'dark!'],
  ]);
});

it('hides them on later pages', async () => {
  const { plan, execution } = await lab.run(async (db) => {
    await db.query(
      `INSERT INTO hook SELECT $1::text || n, $2, NULL, NULL, 'row ' || n FROM generate_series(1, 60) n`,
      [KEY, URL],
    );
  });
  for (const answer of [plan, execution]) {
    expect(answer.changes[0].next).not.toBeNull();
    const all = await told(plan, answer);
    expect(all).toContain('row 60');
    expect(all).not.toContain(MARK);
  }
});

it.each([
  ['a read', 'SELECT * FROM hook'],
  ['a write', `UPDATE hook SET url = 'x'`],
])('refuses a plan when a hidden value of %s moved, and does not name the key', async (_name, sql) => {
  const plan = await lab.preview((db) => db.query(sql).then(() => undefined));
  await lab.dataSource.query(`UPDATE hook SET url = url || '2'`);
  const { body, text } = await lab.execute(plan).expect(409);
  expect(body).toMatchObject({ code: 'plan_stale', conflicts: [{ resource: 'hook' }] });
  expect(text).not.toContain(MARK);
});

it('shows a column that is listed by name as it is', async () => {
  const plan = await lab.preview((db) => db.query('INSERT INTO listed VALUES ($1)', [URL]));
  expect(plan.changes[0].rows[0]).toMatchObject({ key: { url: URL }, after: { url: URL } });
});
