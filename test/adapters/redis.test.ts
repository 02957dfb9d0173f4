import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { BadRequestException, Injectable } from '@nestjs/common';
import { Redis } from 'ioredis';
import { Effect, Source } from 'nestjs-plannable';
import { createClient, createClientPool } from 'redis';
import { createClient as createClient4 } from 'redis-4';
import { hasRedis, startRedis } from '../support/redis.js';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { until } from '../support/until.js';
import { Note } from './note-entity.js';

const host = '127.0.0.1';
let lab: Lab, server, admin: Redis, folder: string, path: string;

@Injectable()
class Lazy {
  client;
  private connected;

  async open(make) {
    this.client ??= make();
    if (!this.connected) await this.client.connect();
    this.connected = true;
    return this.client;
  }
}

@Injectable()
class Declared {
  @Effect({ inline: { placeholder: () => 'OK' } })
  async lock(): Promise<string> {
    return admin.set('lock', 'held', 'NX');
  }

  @Source({ name: 'script', version: String })
  async compute(): Promise<unknown> {
    return admin.eval('return 7', 0);
  }
}

/** Each client, with one way to send any command, and its own ways to send several. */
const ioredis = (options) => async () => {
  const client = new Redis(options());
  const unwrap = (replies) => replies.map(([error, reply]) => error ?? reply);
  return {
    client,
    send: (name, ...args) => client[name.toLowerCase()](...args),
    pipeline: (commands) =>
      client
        .pipeline(commands.map(([name, ...args]) => [name.toLowerCase(), ...args]))
        .exec()
        .then(unwrap),
    multi: (commands) =>
      client
        .multi(commands.map(([name, ...args]) => [name.toLowerCase(), ...args]))
        .exec()
        .then(unwrap),
    close: () => client.disconnect(),
  };
};
const nodeRedis = (create, socket) => async () => {
  const client = create({ socket: socket() });
  await client.connect();
  const chain = (commands) => commands.reduce((multi, command) => multi.addCommand(command), client.multi());
  return {
    client,
    send: (name, ...args) =>
      ['GET', 'INCR', 'PUBLISH'].includes(name) ? client[name](...args) : client.sendCommand([name, ...args]),
    pipeline: (commands) => chain(commands).execAsPipeline(),
    multi: (commands) => chain(commands).exec(),
    close: () => (client.destroy ? client.destroy() : client.disconnect()),
  };
};
const tcp = () => ({ host, port: server.port });
const CLIENTS = {
  ioredis: ioredis(tcp),
  'ioredis over a Unix socket': ioredis(() => ({ path })),
  'ioredis with auto-pipelining': ioredis(() => ({ ...tcp(), enableAutoPipelining: true })),
  'ioredis that has not connected yet': ioredis(() => ({ ...tcp(), lazyConnect: true })),
  'node-redis': nodeRedis(createClient, tcp),
  'node-redis over a Unix socket': nodeRedis(createClient, () => ({ path })),
  "node-redis's pool": nodeRedis(createClientPool, tcp),
  'node-redis 4': nodeRedis(createClient4, tcp),
};

/** Every key, with its value and whether it expires. */
async function contents() {
  const keys = (await admin.keys('*')).toSorted();
  return Promise.all(keys.map(async (key) => [key, await admin.dumpBuffer(key), (await admin.ttl(key)) > 0]));
}

async function arrange() {
  await admin.flushall();
  await admin
    .pipeline()
    .set('name', 'old')
    .set('count', '4')
    .hset('user', 'role', 'admin')
    .sadd('seen', 'a')
    .exec();
}

(hasRedis ? describe : describe.skip)('Redis (needs redis-server)', () => {
  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), 'redis-'));
    path = join(folder, 'socket');
    server = await startRedis('--unixsocket', path);
    admin = new Redis(tcp());
    lab = await startScriptedApp({ entities: [Note], providers: [Lazy, Declared] });
  });
  afterAll(async () => {
    admin.disconnect();
    await lab.close();
    await server.close();
    rmSync(folder, { recursive: true });
  });
  beforeEach(arrange);

  describe.each(Object.keys(CLIENTS))('through %s', (name) => {
    let redis;
    beforeAll(async () => (redis = await CLIENTS[name]()));
    afterAll(() => redis.close());

    it('passes reads, as one assumption', async () => {
      const { plan, returned } = await lab.run(async () => [
        await redis.send('GET', 'name'),
        await redis.send('HGET', 'user', 'role'),
      ]);
      expect([plan.effects, plan.assumptions.map(({ dependency }) => dependency), returned]).toEqual([
        [],
        ['redis'],
        ['old', 'admin'],
      ]);
    });

    it('lists writes by command and count, and shows no key or value', async () => {
      const plan = await lab.preview(async () => {
        for (const key of ['secret-1', 'secret-2']) await redis.send('SET', key, 'secret');
        await redis.send('INCRBY', 'count', '2');
      });
      expect(plan.effects.map(({ type, count }) => [type, count])).toEqual([
        ['redis_set', 2],
        ['redis_incrby', 1],
      ]);
      expect(JSON.stringify(plan)).not.toContain('secret');
    });

    it.each([
      ['SET', () => redis.send('SET', 'name', 'new', 'EX', '60')],
      [
        'DEL, INCRBY and EXPIRE',
        async () => {
          await redis.send('DEL', 'name');
          await redis.send('INCRBY', 'count', '3');
          await redis.send('EXPIRE', 'count', '60');
        },
      ],
      [
        'writes in order, unawaited',
        () =>
          void Promise.all([
            redis.send('SET', 'count', '10'),
            redis.send('INCR', 'count'),
            redis.send('APPEND', 'count', '0'),
          ]),
      ],
      [
        'reads of its own writes',
        async () => {
          await redis.send('SET', 'fresh', '1');
          await redis.send('DEL', 'name');
          return [
            await redis.send('GET', 'fresh'),
            await redis.send('MGET', 'name', 'count'),
            await redis.send('EXISTS', 'fresh', 'name', 'user'),
          ];
        },
      ],
      [
        'an expiry of a new counter',
        async () => {
          if ((await redis.send('INCR', 'visits')) === 1) await redis.send('EXPIRE', 'visits', '60');
        },
      ],
      [
        'a buffer that is reused',
        async () => {
          const buffer = Buffer.alloc(1);
          for (; buffer[0] < 2; buffer[0]++) await redis.send('SET', `byte${buffer[0]}`, buffer);
        },
      ],
      [
        'KEYS and SCAN after its own writes',
        async () => {
          await redis.send('DEL', 'name');
          await redis.send('MSET', 'note', '1', 'count', '1', 'n*te', '1', 'né', '1', 'a.b', '1');
          await redis.send('HSET', 'nest', 'a', '1');
          const found = [];
          for (const pattern of [
            '*',
            'n*',
            'n?te',
            'n\\*te',
            'n[a-e]*',
            'n[^o]*',
            'n??',
            '?.?',
            '[p-a]ote',
          ]) {
            const scanned: string[] = [];
            let cursor = '0';
            do {
              const page = await redis.send('SCAN', cursor, 'MATCH', pattern, 'COUNT', '2');
              cursor = page[0];
              scanned.push(...page[1]);
            } while (cursor !== '0');
            found.push((await redis.send('KEYS', pattern)).toSorted(), scanned.toSorted());
          }
          return found;
        },
      ],
      [
        'a pipeline',
        async () =>
          (
            await redis.pipeline([
              ['SET', 'a', '1'],
              ['GET', 'name'],
              ['INCR', 'count'],
            ])
          ).slice(0, 2),
      ],
      [
        'a transaction',
        async () =>
          (
            await redis.multi([
              ['HGET', 'user', 'role'],
              ['SADD', 'seen', 'b'],
              ['INCR', 'count'],
            ])
          )[0],
      ],
    ])('%s leaves nothing in a preview, and at execute what the direct call does', async (_name, handler) => {
      const before = await contents();
      const answer = (await lab.direct(handler).expect(201)).body;
      await redis.send('GET', 'name');
      const after = await contents();
      expect(after).not.toEqual(before);
      await arrange();

      const plan = await lab.preview(handler);
      expect([blockers(plan), await contents()]).toEqual([[], before]);
      const { body } = await lab.execute(plan).expect(200);
      expect([body.result.body, await contents()]).toEqual([answer, after]);
    });

    it('publishes once, after the commit', async () => {
      const [listener, heard] = [admin.duplicate(), []];
      await listener.on('message', (_channel, message) => heard.push(message)).subscribe('news');
      await lab.run(async (_db, { mode }) => {
        await redis.send('PUBLISH', 'news', mode);
      });
      await admin.publish('news', 'end');
      await until(() => heard.includes('end'));
      listener.disconnect();
      expect(heard).toEqual(['execute', 'end']);
    });

    it.each([
      [
        'a write whose result is used',
        'effect_result_used',
        async () => (await redis.send('INCR', 'count')) > 5,
      ],
      [
        'a read that depends on a withheld write',
        'effect_result_used',
        () => redis.send('INCR', 'count').then(() => redis.send('GET', 'count')),
      ],
      [
        'KEYS after a write that may have emptied a key',
        'effect_result_used',
        () => redis.send('SREM', 'seen', 'a').then(() => redis.send('KEYS', 's*')),
      ],
      [
        'DBSIZE after a write',
        'effect_result_used',
        () => redis.send('DEL', 'name').then(() => redis.send('DBSIZE')),
      ],
      ['SET NX', 'undeclared_effect', () => redis.send('SET', 'lock', '1', 'NX')],
      ['a script', 'undeclared_effect', () => redis.send('EVAL', "redis.call('del', 'name')", '0')],
      ['a blocking command', 'undeclared_effect', () => redis.send('BLPOP', 'list', '0')],
      [
        'a transaction with a pop in it',
        'undeclared_effect',
        () =>
          redis.multi([
            ['DEL', 'name'],
            ['SPOP', 'seen'],
          ]),
      ],
    ])('blocks the plan for %s, even if the error is swallowed', async (_name, code, handler) => {
      const before = await contents();
      const plan = await lab.preview(() => handler().catch(() => 'ignored'));
      expect([blockers(plan), await contents(), await redis.send('GET', 'name')]).toEqual([
        [code],
        before,
        'old',
      ]);
    });

    it('sends nothing of a preview while other requests keep the client busy', async () => {
      let isBusy = true;
      const others = Array.from({ length: 4 }, async () => {
        let sent = 0;
        for (; isBusy; sent++) await redis.send('INCR', 'others');
        return sent;
      });
      lab.use(async () => {
        await redis.send('INCR', 'count');
      });
      for (let round = 0; round < 10; round++)
        expect((await lab.http.post('/run/plan')).body.status).toBe('ready');
      isBusy = false;
      const sent = (await Promise.all(others)).reduce((sum, count) => sum + count);
      expect(await admin.mget('count', 'others')).toEqual(['4', String(sent)]);
    });
  });

  it('sends nothing of an execute that is refused', async () => {
    const plan = await lab.preview(async (db, { mode }) => {
      await admin.del('name');
      await db.manager.insert(Note, { id: mode });
    });
    await lab.execute(plan).expect(409);
    expect(await admin.get('name')).toBe('old');
  });

  it('refuses an execute whose writes differ from those in the plan', async () => {
    const plan = await lab.preview(async () => {
      if ((await admin.get('name')) === 'new') await admin.del('user');
    });
    await admin.set('name', 'new');
    expect([(await lab.execute(plan)).body.code, await admin.exists('user')]).toEqual(['plan_diverged', 1]);
  });

  it('commits no branch that was taken on an exact test of a result', async () => {
    const plan = await lab.preview(async (db) => {
      if ((await admin.sadd('seen', 'a')) !== 0) await db.manager.insert(Note, { id: 'first time' });
    });
    expect((await lab.execute(plan)).body.code).toBe('plan_diverged');
  });

  it.each([
    [
      'a fill that is no longer needed',
      async () => (await admin.get('page')) ?? admin.setex('page', 60, 'html'),
    ],
    [
      'an eviction that has become needed',
      async () => {
        for (const key of await admin.keys('page*')) await admin.del(key);
      },
    ],
  ])('takes %s for no divergence', async (_name, handler) => {
    const plan = await lab.preview(handler);
    await admin.set('page', 'html');
    await lab.execute(plan).expect(200);
  });

  it("keeps ioredis's key prefix, reply forms and callbacks", async () => {
    const client = admin.duplicate({ keyPrefix: 'us' });
    const { returned } = await lab.run(async () => {
      await client.set('age', Buffer.from([0, 255]));
      const viaCallback = await new Promise(
        (resolve) => void client.hgetall('er', (_error, user) => resolve(user)),
      );
      return [viaCallback, await client.multi().hgetall('er').exec(), [...(await client.getBuffer('age'))]];
    });
    client.disconnect();
    expect(returned).toEqual([{ role: 'admin' }, [[null, { role: 'admin' }]], [0, 255]]);
    expect([...(await admin.getBuffer('usage'))]).toEqual([0, 255]);
  });

  it.each([
    ['ioredis', () => new Redis({ ...tcp(), lazyConnect: true })],
    ['node-redis', () => createClient({ socket: tcp() })],
  ])('lets a handler open, use and close a client of %s', async (_name, make) => {
    const connections = async () => (await admin.client('LIST')).trim().split('\n').length;
    await until(async () => (await connections()) === 1);
    await lab.run(async () => {
      const client = make();
      await client.connect();
      await client.incr('count');
      await client.quit();
    });
    await until(async () => (await connections()) === 1);
    expect(await admin.get('count')).toBe('5');
  });

  it('closes a client that only a preview kept, and leaves the provider to open its own', async () => {
    const [lazy, made] = [lab.app.get(Lazy), []];
    const handler = async () =>
      (await lazy.open(() => made[made.push(createClient({ socket: tcp() })) - 1])).get('name');
    for (let round = 0; round < 2; round++) expect(blockers(await lab.preview(handler))).toEqual([]);
    await lab.direct(handler).expect(201, { returned: 'old' });
    expect(made.map(({ isOpen }) => isOpen)).toEqual([false, false, true]);
    made[2].destroy();
  });

  it('lets a preview be the first to connect the client that a provider has', async () => {
    const lazy = Object.assign(lab.app.get(Lazy), {
      client: createClient({ socket: tcp() }),
      connected: false,
    });
    const handler = async () => (await lazy.open()).get('name');
    for (let round = 0; round < 2; round++) expect(blockers(await lab.preview(handler))).toEqual([]);
    await lab.direct(handler).expect(201, { returned: 'old' });
    lazy.client.destroy();
  });

  it("stops node-redis's subscribe", async () => {
    const client = await createClient({ socket: tcp() }).connect();
    const plan = await lab.preview(() => client.subscribe('news', () => {}));
    expect([blockers(plan), await admin.pubsub('CHANNELS'), await client.get('name')]).toEqual([
      ['undeclared_effect'],
      [],
      'old',
    ]);
    client.destroy();
  });

  it('lets an inline effect and a source send anything', async () => {
    const declared = lab.app.get(Declared);
    const { returned } = await lab.run(async () => [await declared.lock(), await declared.compute()]);
    expect([returned, await admin.get('lock')]).toEqual([['OK', 7], 'held']);
  });

  it('counts a write followed by a refusal as a guess', async () => {
    lab.use(async () => {
      await admin.incr('attempts');
      throw new BadRequestException();
    });
    const statuses = [];
    while (statuses.length < 7) statuses.push((await lab.as('guesser').post('/run/plan')).status);
    expect([statuses[0], statuses.at(-1)]).toEqual([200, 429]);
  });
});
