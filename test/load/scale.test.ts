import { hasServer } from '../support/database.js';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';

(hasServer ? describe : describe.skip)('at the default limits (needs a server)', () => {
  let lab: Lab;
  beforeAll(async () => {
    lab = await startScriptedApp({ plannable: { show: ['t'] } });
  });
  afterAll(() => lab.close());
  beforeEach(() =>
    lab.reset(
      'CREATE TABLE t (id serial PRIMARY KEY, name text UNIQUE, note text, n int, at timestamptz DEFAULT now())',
    ),
  );

  const FILL = `INSERT INTO t (name, note, n) SELECT 'row ' || i, md5(i::text), i FROM generate_series(1, 100000) i`;

  /** Without the lab's dumps, which would take more memory than the plan does. */
  async function previewPageAndExecute(text: string) {
    lab.use((dataSource) => dataSource.query(text));
    const { body: plan } = await lab.http.post('/run/plan').expect(200);
    let [group] = plan.changes;
    const seen = new Set(group.rows.map(({ after }) => after.n));
    while (group.next) {
      ({ body: group } = await lab.http.get(group.next).expect(200));
      for (const { after } of group.rows) seen.add(after.n);
    }
    const { body: execution } = await lab.execute(plan).expect(200);
    return [plan.changes[0].count, seen.size, execution.changes[0].count];
  }

  it('100,000 inserted rows preview, page to the last and execute', async () => {
    expect(await previewPageAndExecute(FILL)).toEqual([100_000, 100_000, 100_000]);
    expect(await lab.dataSource.query('SELECT count(*)::int FROM t')).toEqual([{ count: 100_000 }]);
  }, 180_000);

  it('100,000 updated rows preview, page to the last and execute', async () => {
    await lab.dataSource.query(FILL);
    expect(await previewPageAndExecute('UPDATE t SET n = -n')).toEqual([100_000, 100_000, 100_000]);
    expect(await lab.dataSource.query('SELECT max(n) FROM t')).toEqual([{ max: -1 }]);
  }, 180_000);

  it('a statement that would change 5,000,000 rows is blocked', async () => {
    const plan = await lab.preview((dataSource) =>
      dataSource.query('INSERT INTO t (n) SELECT generate_series(1, 5000000)'),
    );
    expect(blockers(plan)).toEqual(['limit_exceeded']);
  });
});
