import { pbkdf2, randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { Injectable } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import bcrypt from 'bcrypt';
import { Effect } from 'nestjs-plannable';
import { from, timer } from 'rxjs';
import { Note, stored } from '../adapters/note-entity.js';
import { blockers, outline, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { until } from '../support/until.js';

const sent = [];

@Injectable()
class Mailer {
  @Effect({ type: 'mail' })
  async send(text): Promise<void> {
    sent.push(text);
  }

  @OnEvent('signed-up')
  async welcome() {
    await bcrypt.hash('token', 6);
    await this.send('hello');
  }
}

let lab: Lab, mailer: Mailer;
const gated = () => {
  let open;
  return [new Promise((resolve) => (open = resolve)), open];
};
const dependencies = ({ assumptions }) => assumptions.map(({ dependency }) => dependency);

beforeAll(async () => {
  lab = await startScriptedApp({
    entities: [Note],
    providers: [Mailer],
    imports: [EventEmitterModule.forRoot()],
  });
  mailer = lab.app.get(Mailer);
});
afterAll(() => lab.close());
beforeEach(async () => {
  sent.length = 0;
  await lab.reset();
});

it.each([
  ['a file read', () => readFile('package.json').then(() => mailer.send('hello'))],
  ['a listener that hashes first', () => lab.app.get(EventEmitter2).emit('signed-up')],
  ['node:crypto', () => pbkdf2('a', 'b', 50_000, 8, 'sha256', () => void mailer.send('hello'))],
  ['compression', () => promisify(gzip)(randomBytes(2e6)).then(() => mailer.send('hello'))],
  ['one timer after another', () => sleep(20).then(() => setTimeout(() => void mailer.send('hello'), 20))],
  ["RxJS's timer", () => timer(20).subscribe(() => void mailer.send('hello'))],
])('an effect after %s is in the plan, and is delivered once', async (_name, start) => {
  const plan = await lab.preview(() => {
    void Promise.resolve(start());
  });
  expect([plan.effects, plan.assumptions, sent]).toMatchObject([[{ type: 'mail', count: 1 }], [], []]);
  await lab.execute(plan).expect(200);
  await until(() => sent.length > 0);
  expect(sent).toEqual(['hello']);
});

it("a native add-on's callback stays in its run, and its context reaches no other request", async () => {
  const write = (db, id) =>
    new Promise((resolve) => bcrypt.hash('token', 6, () => resolve(db.manager.insert(Note, { id }))));
  const plan = await lab.preview(async (db) => {
    await write(db, 'a');
  });
  await lab.direct((db) => write(db, 'direct')).expect(201);
  expect([outline(plan), await stored(lab.dataSource)]).toEqual([['insert note x1'], 'direct']);
});

it('a cleared timer, an unreferenced one and a synchronous hash leave nothing to wait for', async () => {
  const plan = await lab.preview(() => {
    clearTimeout(setTimeout(() => {}, 5000));
    setTimeout(() => {}, 5000).unref();
    randomBytes(8);
  });
  expect(plan.assumptions).toEqual([]);
});

it('work after more than a second is an assumption, rejected in the preview and real after the commit', async () => {
  const outcomes = [];
  const plan = await lab.preview((db) => {
    void sleep(1100)
      .then(() => db.manager.insert(Note, { id: 'late' }))
      .then(
        () => outcomes.push('stored'),
        (error) => outcomes.push(error.code),
      );
  });
  expect([outline(plan), dependencies(plan)]).toEqual([[], ['later-work']]);
  await lab.execute(plan).expect(200);
  await until(() => outcomes.length === 2);
  expect([outcomes, await stored(lab.dataSource)]).toEqual([['run_ended', 'stored'], 'late']);
});

it('later work of a refused execute is rejected, and no form of it ends the process', async () => {
  const [gate, open] = gated();
  let finished = 0;
  const plan = await lab.preview(async (db, { mode }) => {
    const late = (work) => gate.then(work).finally(() => finished++);
    void late(() => db.manager.insert(Note, { id: 'late' }));
    void late(() => mailer.send('late'));
    void late(() => db.transaction(async () => {}).catch(() => Promise.reject(new Error('Its own error.'))));
    from(late(() => db.query('SELECT 1'))).subscribe();
    await db.manager.insert(Note, { id: mode });
  });
  await lab.execute(plan).expect(409);
  open();
  await until(() => finished === 8);
  await sleep(5);
  expect([sent, await stored(lab.dataSource)]).toEqual([[], '']);
});

it('an effect that waits for the commit is made', async () => {
  const waiting = [];
  const subscriber = { afterTransactionCommit: () => waiting.splice(0).forEach((resume) => resume()) };
  lab.dataSource.subscribers.push(subscriber);
  try {
    const plan = await lab.preview((db) =>
      db.transaction(async (manager) => {
        await manager.insert(Note, { id: 'a' });
        void new Promise((resolve) => waiting.push(resolve)).then(() => mailer.send('committed'));
      }),
    );
    await lab.execute(plan).expect(200);
    await until(() => sent.length > 0);
    expect(sent).toEqual(['committed']);
  } finally {
    lab.dataSource.subscribers.pop();
  }
});

it('a run that passes its time limit rejects its queued and later statements, so that finally runs', async () => {
  const hurried = await startScriptedApp({ entities: [Note], options: { limits: { duration: 300 } } });
  const [gate, open] = gated();
  const settled = [];
  try {
    const plan = await hurried.preview((db) =>
      Promise.allSettled([
        db
          .transaction((manager) => gate.then(() => manager.insert(Note, { id: 'a' })))
          .finally(() => settled.push('open')),
        sleep(50)
          .then(() => db.transaction((manager) => manager.find(Note)))
          .finally(() => settled.push('queued')),
      ]),
    );
    open();
    await until(() => settled.length === 2);
    expect([blockers(plan), await stored(hurried.dataSource)]).toEqual([['limit_exceeded'], '']);
  } finally {
    await hurried.close();
  }
});
