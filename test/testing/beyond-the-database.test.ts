import { CACHE_MANAGER, CacheModule } from '@nestjs/cache-manager';
import { Controller, Inject, Injectable, Post, UseGuards } from '@nestjs/common';
import fc from 'fast-check';
import { Redis } from 'ioredis';
import { Effect, Plannable } from 'nestjs-plannable';
import { laws, verifyOperation } from 'nestjs-plannable/testing';
import { DataSource } from 'typeorm';
import { NameGuard, startApp, type TestApp } from '../support/app.js';
import { hasRedis, startRedis } from '../support/redis.js';
import { headers, Item } from './items-app.js';

const pushed: number[] = [];

/** No provider: the handler makes one. */
class Channel {
  @Effect({ type: 'pushed', durable: false })
  async push(stock: number): Promise<void> {
    pushed.push(stock);
  }
}

@Injectable()
class Stock {
  readonly levels = new Map<number, number>();

  constructor(@Inject(DataSource) readonly dataSource: DataSource) {}

  async add(amount: number) {
    await this.dataSource.manager.increment(Item, { id: 1 }, 'stock', amount);
  }
}

@Controller()
@UseGuards(NameGuard)
class Routes {
  constructor(
    @Inject(Stock) readonly stock: Stock,
    @Inject(CACHE_MANAGER) readonly cache,
  ) {}

  @Post('cached')
  @Plannable({ operation: 'cached' })
  async cached() {
    const read = () => this.stock.dataSource.manager.findOneByOrFail(Item, { id: 1 });
    const { stock } = await this.cache.wrap('item', read);
    await this.stock.add(stock + 1);
    await this.cache.set('item', await read());
  }

  @Post('pushed')
  @Plannable({ operation: 'pushed' })
  async pushed() {
    await this.stock.add(1);
    await new Channel().push(1);
  }

  @Post('field')
  @Plannable({ operation: 'field' })
  async field() {
    await this.stock.add(1);
    this.stock.levels.set(1, this.stock.levels.size + Date.now());
  }

  @Post('later')
  @Plannable({ operation: 'later' })
  later() {
    setTimeout(() => void this.stock.add(1), 100);
  }
}

let served: TestApp;
beforeAll(async () => {
  const imports = [CacheModule.register()];
  served = await startApp({ entities: [Item], controllers: [Routes], providers: [Stock], imports });
});
afterAll(() => served.close());

const verify = (path: string, options = {}) =>
  verifyOperation({
    app: served.app,
    state: fc.nat(99),
    arrange: (manager, stock) => manager.insert(Item, { stock }),
    request: () => ({ method: 'POST', path, headers }),
    numRuns: 3,
    seed: 1,
    ...options,
  });

it('empties the cache whenever it restores the database', async () => {
  expect(await verify('/cached')).toMatchObject({ changing: 3 });
  expect(await served.app.get(CACHE_MANAGER).get('item')).toBeUndefined();
});

it('sees and fakes an effect that is not durable, on an object that is no provider', async () => {
  await verify('/pushed');
  expect(pushed).toEqual([]);

  await verify('/pushed', { effects: 'real', numRuns: 1, laws: ['executionEqualsDirectCall'] });
  expect(pushed).toEqual([1, 1]);
});

it("finds no trace in a provider's field, of which a preview has a private copy", async () => {
  expect(await verify('/field')).toMatchObject({ changing: 3 });
});

it('waits for what a direct call leaves unawaited, as a run does', async () => {
  expect(await verify('/later', { numRuns: 1 })).toMatchObject({ changing: 1 });
});

(hasRedis ? describe : describe.skip)('with Redis (needs redis-server)', () => {
  it('lets an execution skip the write that followed a miss', async () => {
    const server = await startRedis();
    const redis = new Redis({ host: '127.0.0.1', port: server.port });
    let requests = 0;
    // The key appears between the preview and the execution.
    const warm = { canActivate: async () => requests++ === 0 || Boolean(await redis.set('step', 1)) };

    @Controller()
    @UseGuards(NameGuard, warm)
    class Cached {
      constructor(@Inject(DataSource) readonly dataSource: DataSource) {}

      @Post('add')
      @Plannable()
      async add() {
        if ((await redis.get('step')) === null) await redis.set('step', 1);
        await this.dataSource.manager.insert(Item, { stock: 1 });
      }
    }

    const { app, close } = await startApp({
      entities: [Item],
      controllers: [Cached],
      providers: [{ provide: Redis, useValue: redis }],
    });
    try {
      await laws.planEqualsExecution({ app, request: { method: 'POST', path: '/add', headers } });
      expect(requests).toBe(2);
    } finally {
      await close();
      redis.disconnect();
      await server.close();
    }
  });
});
