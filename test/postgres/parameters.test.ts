import { Column, Entity, In, PrimaryColumn } from 'typeorm';
import { outline, startScriptedApp, type Lab } from '../support/scripted-app.js';

@Entity('item')
class Item {
  @PrimaryColumn('int') id: number;
  @Column('int') n: number;
}

const upTo = (length: number) => Array.from({ length }, (_, at) => at + 1);

let lab: Lab;
beforeAll(async () => void (lab = await startScriptedApp({ entities: [Item] })));
beforeEach(() => lab.reset('INSERT INTO item VALUES (1, 0), (2, 0), (70000, 0)'));
afterAll(() => lab.close());

it.each([32_767, 32_768, 65_535])('plans a delete with %i parameters', async (count) => {
  const { plan } = await lab.run((db) => db.manager.delete(Item, { id: In(upTo(count)) }));
  expect(outline(plan)).toEqual(['delete item x2']);
  expect(await lab.dataSource.query('SELECT id FROM item')).toEqual([{ id: 70_000 }]);
  expect(await lab.dataSource.query('TABLE pg_prepared_statements')).toEqual([]);
});

it('plans an insert of 16,384 rows with two parameters each', async () => {
  const rows = upTo(16_384).map((n) => ({ id: n + 2, n }));
  const { plan } = await lab.run((db) => db.manager.insert(Item, rows).then(() => null));
  expect(outline(plan)).toEqual(['insert item x16384']);
});

it('answers a locking read of pending rows that has 40,000 parameters', async () => {
  const ids = upTo(40_000);
  const { returned } = await lab.run(async (db) => {
    await db.query('UPDATE item SET n = 5 WHERE id = 1');
    const [{ n }] = await db.query(
      `SELECT n FROM item WHERE id IN (${ids.map((id) => `$${id}`).join()}) ORDER BY id FOR UPDATE`,
      ids,
    );
    await db.query('UPDATE item SET n = $1 WHERE id = 2', [n + 1]);
    return n;
  });
  expect(returned).toBe(5);
});
