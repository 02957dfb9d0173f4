import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Inject, Injectable, Param, Post, UseGuards } from '@nestjs/common';
import fc from 'fast-check';
import { PlanContext, Plannable } from 'nestjs-plannable';
import pLimit from 'p-limit-3';
import { bufferTime, concatMap, Subject } from 'rxjs';
import { DataSource } from 'typeorm';
import { NameGuard, startApp, type TestApp } from '../support/app.js';
import { hasServer } from '../support/database.js';
import { until } from '../support/until.js';
import { Note } from './note-entity.js';

const store = (db, ids) =>
  ids.length > 0 &&
  db.manager.insert(
    Note,
    ids.map((id) => ({ id })),
  );

@Injectable()
class WithTimer {
  private rows = [];
  timer;
  constructor(@Inject(DataSource) private readonly db: DataSource) {}

  add(id) {
    this.rows.push(id);
    this.timer ??= setTimeout(() => void this.flush(), 20);
  }

  async flush() {
    this.timer = undefined;
    await store(this.db, this.rows.splice(0));
  }
}

@Injectable()
class WithFlagAndSize {
  private rows = [];
  private isScheduled = false;
  constructor(@Inject(DataSource) private readonly db: DataSource) {}

  async add(id) {
    this.rows.push(id);
    if (this.rows.length >= 3) await this.flush();
    if (this.isScheduled) return;
    this.isScheduled = true;
    void sleep(20).then(() => {
      this.isScheduled = false;
      return this.flush();
    });
  }

  async flush() {
    const { rows } = this;
    this.rows = [];
    await store(this.db, rows);
  }
}

@Injectable()
class WithInterval {
  private rows = [];
  timer;
  constructor(@Inject(DataSource) private readonly db: DataSource) {}

  add(id) {
    this.rows.push(id);
    this.timer ??= setInterval(() => store(this.db, this.rows.splice(0)), 20);
  }

  onModuleDestroy() {
    clearInterval(this.timer);
  }
}

@Injectable()
class Awaited {
  private rows = [];
  constructor(@Inject(DataSource) private readonly db: DataSource) {}

  add(id) {
    return new Promise((resolve) => {
      if (this.rows.push({ id, resolve }) === 1) setTimeout(() => void this.flush(), 5);
    });
  }

  async flush() {
    const batch = this.rows.splice(0);
    await store(
      this.db,
      batch.map(({ id }) => id),
    );
    for (const { resolve } of batch) resolve();
  }
}

@Injectable()
class WithSubject {
  private rows$ = new Subject();
  private subscription;
  constructor(@Inject(DataSource) db: DataSource) {
    this.subscription = this.rows$
      .pipe(
        bufferTime(20),
        concatMap(async (ids) => store(db, ids)),
      )
      .subscribe();
  }

  add(id) {
    this.rows$.next(id);
  }

  onModuleDestroy() {
    this.subscription.unsubscribe();
  }
}

@Injectable()
class WithLoop {
  private rows = [];
  private isDraining = false;
  constructor(@Inject(DataSource) private readonly db: DataSource) {}

  add(id) {
    this.rows.push(id);
    void this.drain();
  }

  async drain() {
    if (this.isDraining) return;
    this.isDraining = true;
    while (this.rows.length > 0) await store(this.db, [this.rows.shift()]);
    this.isDraining = false;
  }
}

class Batcher {
  private rows = [];
  timer;
  constructor(private readonly sink) {}

  add(id) {
    this.rows.push(id);
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      this.sink(this.rows.splice(0));
    }, 20);
  }
}

@Injectable()
class WithHelper {
  private readonly batcher = new Batcher((ids) => store(this.db, ids));
  constructor(@Inject(DataSource) private readonly db: DataSource) {}

  add(id) {
    this.batcher.add(id);
  }
}

/** Not recognised as a batching writer, so only its private copy and its timer's field protect it. */
@Injectable()
class WithSet {
  private rows = new Set();
  timer;
  constructor(@Inject(DataSource) private readonly db: DataSource) {}

  add(id) {
    this.rows.add(id);
    this.timer ??= setTimeout(() => {
      const ids = [...this.rows];
      [this.timer] = [this.rows.clear()];
      void store(this.db, ids);
    }, 20);
  }
}

const RECOGNISED = [WithTimer, WithFlagAndSize, WithInterval, Awaited, WithSubject, WithLoop, WithHelper];
const WRITERS = [...RECOGNISED, WithSet];
const limit = pLimit(2);
let app: TestApp, writer;

@Controller('orders')
@UseGuards(NameGuard)
class Orders {
  constructor(
    @Inject(DataSource) private readonly db: DataSource,
    @Inject(PlanContext) private readonly plan: PlanContext,
  ) {}

  @Post(':id')
  @Plannable({ show: [Note] })
  async place(@Param('id') id) {
    await limit(() => store(this.db, [id === 'diverging' ? this.plan.mode : id]));
    await writer.add(`audit ${id}`);
  }
}

beforeAll(
  async () => (app = await startApp({ entities: [Note], controllers: [Orders], providers: WRITERS })),
);
afterAll(() => app.close());
beforeEach(() => app.dataSource.manager.clear(Note));

const preview = async (id) => (await app.http.post(`/orders/${id}/plan`).expect(200)).body;

/** Waits for the batch that holds a last direct call's row, and gives every other row. */
async function storedRows() {
  const last = `${randomUUID()} last`;
  await app.http.post(`/orders/${last}`).expect(201);
  await until(async () => app.dataSource.manager.existsBy(Note, { id: `audit ${last}` }));
  await until(() => app.dataSource.driver.connectedQueryRunners.length === 0);
  const ids = (await app.dataSource.manager.find(Note)).map(({ id }) => id);
  return ids.filter((id) => !id.endsWith('last')).toSorted();
}

const rowsOf = (ids) => ids.flatMap((id) => [id, `audit ${id}`]).toSorted();

describe.each(WRITERS)('%p', (type) => {
  beforeEach(() => (writer = app.app.get(type)));

  it("loses no direct call's row after a preview, and stores nothing of the preview", async () => {
    const plan = await preview('previewed');
    const ids = Array.from({ length: 20 }, (_, at) => `direct ${at}`);
    for (const id of ids) await app.http.post(`/orders/${id}`).expect(201);
    expect(await storedRows()).toEqual(rowsOf(ids));

    await app.dataSource.manager.clear(Note);
    await app.http.post(plan.links.execute).expect(200);
    expect(await storedRows()).toEqual(rowsOf(['previewed']));
  });

  (hasServer ? describe : describe.skip)('with other requests in flight (needs a server)', () => {
    it('stores, behind a shared limiter, exactly the rows of executes and direct calls', async () => {
      const size = type === WithTimer ? 1000 : 150;
      const kinds = fc.sample(fc.noBias(fc.constantFrom('preview', 'execute', 'direct')), {
        numRuns: size,
        seed: 13,
      });
      const calls = kinds.map((kind, at) => `${kind} ${at}`);
      const waiting = calls.values();
      const caller = async () => {
        for (const id of waiting) {
          if (id.startsWith('direct')) {
            await app.http.post(`/orders/${id}`).expect(201);
            continue;
          }
          const plan = await preview(id);
          expect(plan.changes.flatMap(({ rows }) => rows.map(({ key }) => key.id))).toEqual([id]);
          if (id.startsWith('execute')) await app.http.post(plan.links.execute).expect(200);
        }
      };
      await Promise.all(Array.from({ length: 24 }, caller));
      expect(await storedRows()).toEqual(rowsOf(calls.filter((id) => !id.startsWith('preview'))));
    }, 180_000);
  });
});

it.each(RECOGNISED)('%p is listed as an effect, and gets nothing from a refused execute', async (type) => {
  writer = app.app.get(type);
  const plan = await preview('diverging');
  expect(plan.effects).toMatchObject([{ type: expect.stringMatching(/_add$/), count: 1 }]);
  await app.http.post(plan.links.execute).expect(409);
  expect(await storedRows()).toEqual([]);
});
