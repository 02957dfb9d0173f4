import { createKeyv } from '@keyv/redis';
import { CACHE_MANAGER, CacheModule } from '@nestjs/cache-manager';
import { BadRequestException } from '@nestjs/common';
import { hasServer } from '../support/database.js';
import { hasRedis, startRedis } from '../support/redis.js';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';
import { Note } from './note-entity.js';

const STORES = hasRedis ? ['memory', 'Redis'] : ['memory'];

describe.each(STORES)('CACHE_MANAGER in %s', (store) => {
  let lab: Lab, cache, redis;
  const contents = () => cache.mget(['a', 'b', 'c', 'd']);

  beforeAll(async () => {
    redis = store === 'Redis' && (await startRedis());
    const stores = redis ? [createKeyv(`redis://127.0.0.1:${redis.port}`)] : undefined;
    lab = await startScriptedApp({
      entities: [Note],
      imports: [CacheModule.register({ stores, ttl: 600_000 })],
    });
    cache = lab.app.get(CACHE_MANAGER);
  });
  afterAll(async () => {
    await lab.close();
    if (redis) await redis.close();
  });

  it('gives a ready plan on its first connection', async () => {
    expect(await lab.preview(() => cache.get('a'))).toMatchObject({
      status: 'ready',
      assumptions: [{ dependency: 'cache' }],
    });
  });

  it.each([
    ['set', async () => [await cache.set('a', { n: 2 }), await cache.get('a')]],
    ['del', async () => [await cache.del('a'), await cache.get('a'), await cache.get('b')]],
    ['mset and mget', async () => [await cache.mset([{ key: 'c', value: 3 }]), await contents()]],
    ['mdel', async () => [await cache.mdel(['a', 'c']), await contents()]],
    ['clear, then set', async () => [await cache.clear(), await cache.set('d', 0), await contents()]],
    [
      'wrap',
      async () => [
        await cache.wrap('c', () => 3),
        await cache.wrap('c', () => 4),
        await cache.wrap('b', () => 5),
      ],
    ],
    [
      'ttl after set',
      async () => {
        await cache.set('c', 3, 60_000);
        await cache.mset([{ key: 'd', value: 4, ttl: 120_000 }]);
        await cache.set('a', 1);
        await cache.del('b');
        const minutesLeft = async (key) => Math.round(((await cache.ttl(key)) - Date.now()) / 60_000);
        return Promise.all(['a', 'b', 'c', 'd'].map(minutesLeft));
      },
    ],
    [
      'a date that is read back',
      async () => {
        await cache.set('c', { at: new Date(0) });
        await cache.wrap('d', () => ({ at: new Date(0) }));
        return [typeof (await cache.get('c')).at, typeof (await cache.mget(['d']))[0].at];
      },
    ],
    [
      'a change to a value that was set',
      async () => {
        const value = { n: 1 };
        await cache.set('c', value);
        value.n++;
        return [await cache.get('c'), (await cache.get('c')) === value];
      },
    ],
    [
      'a value that cannot be serialised',
      async () => {
        const outcome = await cache.set('a', { n: 1n }).then(
          () => cache.set('a', 'stored'),
          () => 'rejected',
        );
        return [outcome, await cache.get('a')];
      },
    ],
    [
      "a read of the store after the manager's set",
      async () => [
        await cache.set('c', 3),
        await cache.stores[0].get('c'),
        await cache.stores[0].hasMany(['c', 'd']),
      ],
    ],
    ['an unawaited set', () => void cache.set('d', 4)],
    [
      'a change to a value that was read',
      async () => {
        const value = await cache.get('a');
        value.n++;
        return cache.set('a', value);
      },
    ],
    [
      "the store's own methods",
      async () => [await cache.stores[0].delete('a'), await cache.stores[0].get('a')],
    ],
  ])('%s stores nothing in a preview, and at execute what the direct call does', async (_name, handler) => {
    const arrange = async () => {
      await cache.clear();
      await cache.mset([
        { key: 'a', value: { n: 1 } },
        { key: 'b', value: 'kept' },
      ]);
    };
    await arrange();
    const direct = [(await lab.direct(handler).expect(201)).body, structuredClone(await contents())];
    await arrange();

    const plan = await lab.preview(handler);
    expect(await contents()).toEqual([{ n: 1 }, 'kept', undefined, undefined]);
    const { body } = await lab.execute(plan).expect(200);
    expect([body.result.body, await contents()]).toEqual(direct);
  });

  it.each([
    ['a miss and then a hit', () => cache.del('count'), () => cache.set('count', 0)],
    ['a hit and then a miss', () => cache.set('count', 0), () => cache.del('count')],
  ])('%s is no divergence', async (_name, before, between) => {
    await lab.reset();
    await before();
    const plan = await lab.preview(async (db) => {
      if ((await cache.get('count')) === undefined) await cache.set('count', await db.manager.count(Note));
      await db.manager.insert(Note, { id: `after ${await cache.get('count')}` });
    });
    await between();
    await lab.execute(plan).expect(200);
  });

  it('keeps nothing of an execute that is refused', async () => {
    await cache.set('a', 'old');
    const plan = await lab.preview(async (db, { mode }) => {
      await cache.set('a', 'new');
      await db.manager.insert(Note, { id: mode });
    });
    await lab.execute(plan).expect(409);
    expect(await cache.get('a')).toBe('old');
  });

  it("does not give a preview's value to a request that wraps the same key", async () => {
    await cache.clear();
    let started, finish;
    const running = new Promise((resolve) => (started = resolve));
    const previewing = lab.preview(() =>
      cache.wrap('a', () => new Promise((resolve) => started((finish = resolve)))),
    );
    await running;
    const other = cache.wrap('a', () => 'real');
    finish('previewed');
    await previewing;
    expect([await other, await cache.get('a')]).toEqual(['real', 'real']);
  });

  (hasServer ? describe : describe.skip)('with other requests in flight (needs a server)', () => {
    it('evicts after the commit, so that a read in between cannot keep the old row', async () => {
      await lab.reset();
      await lab.dataSource.manager.insert(Note, { id: 'old' });
      const read = () => cache.wrap('note', async () => (await lab.dataSource.manager.find(Note))[0].id);
      let evicted, finish;
      const reached = new Promise((resolve) => (evicted = resolve));
      const plan = await lab.preview(async (db, { mode }) => {
        await db.manager.update(Note, { id: 'old' }, { id: 'new' });
        await cache.del('note');
        if (mode === 'execute') await new Promise((resolve) => evicted((finish = resolve)));
      });
      const executing = lab.execute(plan).then();
      await reached;
      expect(await read()).toBe('old');
      finish();
      expect([(await executing).status, await read()]).toEqual([200, 'new']);
    });
  });

  it('counts a write followed by a refusal as a guess, and a fill as none', async () => {
    const statuses = async (user, write) => {
      lab.use(async () => {
        await write();
        throw new BadRequestException();
      });
      const all = [];
      while (all.length < 7) all.push((await lab.as(user).post('/run/plan')).status);
      return all.at(-1);
    };
    expect(await statuses('guesser', () => cache.set('attempts', 1))).toBe(429);
    expect(await statuses('reader', () => cache.wrap('missing', () => 1))).toBe(200);
  });
});
