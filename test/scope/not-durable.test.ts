import { Socket } from 'node:net';
import { Inject, Injectable } from '@nestjs/common';
import { Effect } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { Note, stored } from '../adapters/note-entity.js';
import { startProxy } from '../soak/proxy.js';
import { startApp } from '../support/app.js';
import { hasServer } from '../support/database.js';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';

const calls = [];

@Injectable()
class Cache {
  constructor(@Inject(DataSource) private readonly db: DataSource) {}

  @Effect({ type: 'refresh', durable: false })
  async refresh(...args): Promise<void> {
    calls.push({ args, rows: await stored(this.db) });
  }

  @Effect({ durable: false })
  async fail(): Promise<void> {
    calls.push('failed');
    throw new Error('The socket has gone.');
  }

  @Effect({ durable: false, stillValid: 'isWanted' })
  push(name): void {
    calls.push(name);
  }

  isWanted(name) {
    return name === 'wanted';
  }
}

let lab: Lab, cache: Cache;
beforeAll(async () => {
  lab = await startScriptedApp({ entities: [Note], providers: [Cache] });
  cache = lab.app.get(Cache);
});
afterAll(() => lab.close());
beforeEach(async () => {
  calls.length = 0;
  await lab.reset();
});

it('is listed, and called once, after the commit and before the answer, with its original arguments', async () => {
  const live = [new Socket(), () => {}, new Set([new Socket()]), Promise.resolve()];
  const plan = await lab.preview(async (db) => {
    await cache.refresh(...live);
    await db.manager.insert(Note, { id: 'a' });
  });
  expect([plan.effects, calls]).toMatchObject([[{ type: 'refresh', kind: 'deferred', count: 1 }], []]);

  await lab.execute(plan).expect(200);
  expect(
    calls.map(({ args, rows }) => [args.every((given, at) => given === live[at]), args.length, rows]),
  ).toEqual([[true, 4, 'a']]);
  await lab.execute(plan).expect(200);
  expect([calls.length, await lab.dataSource.query('SELECT FROM plannable.outbox')]).toEqual([1, []]);
});

it('has its data compared, and is not called for a refused execute', async () => {
  const plan = await lab.preview(async (_db, { mode }) => {
    await cache.refresh({ mode, socket: new Socket() });
  });
  expect([(await lab.execute(plan)).body.code, calls]).toEqual(['plan_diverged', []]);
});

it('is not retried when it fails, and stops neither the next one nor the answer', async () => {
  await lab.run(async () => {
    await cache.fail();
    cache.push('unwanted');
    cache.push('wanted');
  });
  expect(calls).toEqual(['failed', 'wanted']);
});

it('cannot be inline', async () => {
  @Injectable()
  class Both {
    @Effect({ durable: false, inline: { placeholder: () => 1 } }) charge() {}
  }
  await expect(startApp({ providers: [Both] })).rejects.toThrow('Remove durable: false');
});

(hasServer ? describe : describe.skip)('when the answer to COMMIT is lost (needs a server)', () => {
  it('is called once the outcome is known', async () => {
    const cuts = [];
    // With this draw, the proxy cuts at a COMMIT and nowhere else, and lets the COMMIT arrive.
    const proxy = await startProxy(lab.database.options.url, () => 0.01, {
      add: (cut) => (proxy.faulty = cuts.push(cut) === 0),
    });
    const flaky = await startScriptedApp({
      entities: [Note],
      providers: [Cache],
      database: lab.database,
      orm: { url: proxy.url },
    });
    try {
      const plan = await flaky.preview(async (db, { mode }) => {
        await db.manager.insert(Note, { id: 'a' });
        await flaky.app.get(Cache).refresh();
        proxy.faulty = mode === 'execute';
      });
      await flaky.execute(plan).expect(200);
      expect([cuts, calls]).toEqual([["cut after an execution's COMMIT"], [{ args: [], rows: 'a' }]]);
    } finally {
      await flaky.close();
      proxy.close();
    }
  });
});
