import { PlannableMcpModule } from 'nestjs-plannable/mcp';
import { Column, Entity, PrimaryGeneratedColumn } from 'typeorm';
import { hasServer } from '../support/database.js';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';
import { connect, type Agent } from './connect.js';

@Entity()
class Note {
  @PrimaryGeneratedColumn() id: number;
  @Column('text') title: string;
  @Column('text') content: string;
}

let lab: Lab;
let agent: Agent;
beforeAll(async () => {
  lab = await startScriptedApp({ entities: [Note], imports: [PlannableMcpModule.forRoot()] });
  agent = await connect(`${lab.url}/mcp`, 'ada');
});
afterAll(async () => {
  await agent.client.close();
  await lab.close();
});

const fill = (count: number, content: string) =>
  lab.reset(
    `INSERT INTO note (title, content) SELECT 'Note ' || n, ${content} FROM generate_series(1, ${count}) n`,
  );
const removeAll = (dataSource) => dataSource.query('DELETE FROM note');

(hasServer ? describe : describe.skip)('at full size (needs a server)', () => {
  it('a 100,000-row plan is under 32 KB over HTTP, and its text under 4 KB', async () => {
    await fill(100_000, 'repeat(md5(n::text), 3)');
    lab.use(removeAll);
    const answer = await lab.http.post('/run/plan').expect(200);
    expect(answer.body).toMatchObject({ status: 'ready', changes: [{ count: 100_000 }] });
    expect(Buffer.byteLength(answer.text)).toBeLessThan(32_000);

    const { text } = await agent.call('plan_run');
    expect(text).toContain('delete 100,000 rows');
    expect(Buffer.byteLength(text)).toBeLessThan(4096);
  });
});

it('huge cells keep the text of a plan, a page and an execution under 4 KB', async () => {
  await fill(60, "repeat('😀', 5000)");
  lab.use(async (dataSource) => dataSource.query('DELETE FROM note RETURNING *'));
  const plan = await agent.call('plan_run');
  const { plan_id, changes } = plan.data;
  const page = await agent.call('page_plan', { plan_id, list: 'changes', cursor: changes[0].next });
  const done = await agent.call('execute_plan', { plan_id });
  for (const { text, isError } of [plan, page, done]) {
    expect(isError).toBe(false);
    expect(Buffer.byteLength(text)).toBeLessThan(4096);
    expect(text).not.toMatch(/\p{Surrogate}/u);
  }
  expect(page.text).toContain('cut short');
  expect(page.data.rows[0].before.content).toBe('😀'.repeat(5000));
});

it('many warnings do not push a blocker or the totals out of the text', async () => {
  await fill(2, "''");
  lab.use(async (dataSource, plan) => {
    await removeAll(dataSource);
    for (let n = 0; n < 200; n++) plan.warn({ code: 'careful', message: `Warning ${n}\nReady.` });
    plan.block({ code: 'frozen', message: 'Notes are frozen.' });
  });
  const { text } = await agent.call('plan_run');
  expect(Buffer.byteLength(text)).toBeLessThan(4096);
  expect(text).toContain('! error frozen');
  expect(text).toContain('2 to delete');
  expect(text).not.toMatch(/^Ready/m);
});
