import { promisify } from 'node:util';
import { Injectable } from '@nestjs/common';
import AsyncLock from 'async-lock';
import { Mutex } from 'async-mutex';
import Bottleneck from 'bottleneck';
import fastq from 'fastq';
import pLimit from 'p-limit-3';
import pQueue from 'p-queue-6';
import { hasServer } from '../support/database.js';
import { planned, startLinesApp, type LinesApp } from '../support/lines-app.js';
import { blockers } from '../support/scripted-app.js';
import { until } from '../support/until.js';

type Job = () => Promise<unknown>;
type Submit = (job: Job) => Promise<unknown>;

const PQueue = pQueue.default;
const withCallback = (job: Job, done) => void job().then(() => done(null), done);

/** Each makes a limiter with one slot. */
const LIMITERS: Record<string, () => Submit> = {
  'p-limit 3': () => pLimit(1),
  'p-queue 6':
    (queue = new PQueue({ concurrency: 1 })) =>
    (job) =>
      queue.add(job),
  "Bottleneck's schedule":
    (limiter = new Bottleneck({ maxConcurrent: 1 })) =>
    (job) =>
      limiter.schedule(job),
  "Bottleneck's submit": (limiter = new Bottleneck({ maxConcurrent: 1 })) =>
    promisify((job, done) => {
      limiter.submit(withCallback, job, done);
    }),
  "Bottleneck's wrap": () => new Bottleneck({ maxConcurrent: 1 }).wrap((job: Job) => job()),
  'async-lock':
    (lock = new AsyncLock()) =>
    (job) =>
      lock.acquire('key', job),
  'async-lock with several keys and callbacks': (lock = new AsyncLock()) =>
    promisify((job, done) => lock.acquire(['a', 'b'], (release) => withCallback(job, release), done)),
  'fastq with promises':
    (queue = fastq.promise((job: Job) => job(), 1)) =>
    (job) =>
      queue.push(job),
  'fastq with callbacks': (queue = fastq(withCallback, 1)) =>
    promisify((job, done) => queue.unshift(job, done)),
  'async-mutex':
    (mutex = new Mutex()) =>
    (job) =>
      mutex.runExclusive(job),
};

// These exist before the app does, and no provider holds them.
const EARLY = Object.entries(LIMITERS).map(([name, make]) => ({ name, make, submit: make() }));
const sharedByTwo = pLimit(2);

/** p-limit 2 and 4 in outline: a closure, with no prototype to patch. */
function closureLimiter() {
  const waiting = [];
  const start = () => waiting[0]().finally(() => waiting.shift() && waiting.length > 0 && start());
  const limit = (job) =>
    new Promise((resolve, reject) => waiting.push(() => job().then(resolve, reject)) === 1 && start());
  return Object.assign(limit, { activeCount: 0, pendingCount: 0 });
}

@Injectable()
class Limits {
  limit = closureLimiter();
  byTenant = new Map();
  // Imported as an ES module, async-mutex is found only through a provider.
  mutex = new Mutex();
  usedAtStartUp = fastq.promise((job: Job) => job(), 1);

  constructor() {
    for (let count = 0; count < 30; count++) void this.usedAtStartUp.push(async () => {});
  }

  onApplicationBootstrap() {
    this.byTenant.set('acme', closureLimiter());
  }
}

function gate() {
  let open;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}

(hasServer ? describe : describe.skip)('a limiter that requests share (needs a server)', () => {
  let app: LinesApp;
  beforeAll(async () => {
    app = await startLinesApp({ providers: [Limits], orm: { poolSize: 30 } });
  });
  afterAll(() => app.close());

  async function expectOwnRows(submit: Submit) {
    await app.use((name) => submit(() => app.write(name)));
    const expected = await app.overlap();
    expect(await app.stored()).toEqual(expected);
  }

  describe.each(EARLY)('$name', ({ make, submit }) => {
    it('stores the rows of executes and direct calls only', () => expectOwnRows(submit));

    it('does so when it is made after the app has started', () => expectOwnRows(make()));

    it("plans an unawaited job that waits for another request's, and stores the direct call's behind it", async () => {
      const [{ open, opened }, submitted] = [gate(), []];
      await app.use((name) => {
        void submit(async () => {
          if (name === 'first') await opened;
          await app.write(name);
        });
        submitted.push(name);
      });
      await app.direct('first');
      const previewing = app.preview('previewed');
      await until(() => submitted.length === 2);
      await app.direct('last');
      open();
      expect(planned(await previewing)).toEqual(['previewed']);
      await submit(async () => {});
      expect(await app.stored()).toEqual(['first', 'last']);
    });

    it('rejects a job that starts after its preview has ended, and frees its slot', async () => {
      const [{ open, opened }, codes] = [gate(), []];
      await app.use((name) => {
        submit(() => app.write(name)).catch((error) => codes.push(error.code));
      });
      void submit(() => opened);
      const plan = await app.preview('late');
      expect(plan.assumptions.map(({ dependency }) => dependency)).toEqual(['later-work']);
      open();
      await until(() => codes.length > 0);
      await submit(() => app.write('next'));
      expect([codes, await app.stored()]).toEqual([['run_ended'], ['next']]);
    });
  });

  it('keeps requests apart in a pLimit(2)', () => expectOwnRows(sharedByTwo));

  it("keeps requests apart in a closure that a provider's field holds", async () => {
    const limits = app.app.get(Limits);
    await expectOwnRows((job) => limits.limit(job));
    await expectOwnRows((job) => limits.byTenant.get('acme')(job));
  });

  it('keeps requests apart in a fastq that was used before the app started', () =>
    expectOwnRows((job) => app.app.get(Limits).usedAtStartUp.push(job)));

  it("starts a paused fastq's job as its submitter's, whoever resumes it", async () => {
    const queue = fastq.promise((name: string) => app.write(name), 2);
    const call = Reflect.get(Function.prototype, 'call');
    queue.pause();
    await app.use((name) => queue.push(name));
    const both = Promise.all([app.preview('previewed'), app.direct('direct')]);
    await until(() => queue.length() === 2);
    queue.resume();
    expect([planned((await both)[0]), await app.stored()]).toEqual([['previewed'], ['direct']]);
    expect([Reflect.get(Function.prototype, 'call'), 'worked' in {}]).toEqual([call, false]);
  });

  it.each<[string, (submit: Job, done: () => void) => unknown]>([
    [
      'fastq',
      (
        (queue) => (job, done) =>
          queue.push(job, done)
      )(fastq(withCallback, 1)),
    ],
    [
      'async-lock',
      (
        (lock) => (job, done) =>
          lock.acquire('key', job, done)
      )(new AsyncLock()),
    ],
    [
      'Bottleneck',
      (
        (limiter) => (job, done) =>
          limiter.submit(withCallback, job, done)
      )(new Bottleneck({ maxConcurrent: 1 })),
    ],
  ])("runs %s's completion callback as its submitter's", async (_name, submit) => {
    await app.use(
      (name) =>
        new Promise((resolve) =>
          submit(
            () => app.write(name),
            () => resolve(app.write(`${name} done`)),
          ),
        ),
    );
    const expected = await app.overlap((name) => [name, `${name} done`]);
    expect(await app.stored()).toEqual(expected);
  });

  it("adds an execution's item to a Bottleneck batch after the commit, and never a preview's", async () => {
    const batcher = new Bottleneck.Batcher({ maxSize: 2 });
    batcher.on('batch', (names) => void app.write(names.join('+')));
    await app.use((name) => void batcher.add(name));
    await app.direct('direct');
    expect((await app.preview('previewed')).effects).toMatchObject([{ type: 'item_batched', count: 1 }]);
    await app.execute(await app.preview('executed')).expect(200);
    await until(async () => (await app.stored()).length > 0);
    expect(await app.stored()).toEqual(['direct+executed']);
  });

  it('adds an item to a Bottleneck batch as it was at the call', async () => {
    const [batcher, seen] = [new Bottleneck.Batcher({ maxSize: 1 }), []];
    batcher.on('batch', ([item]) => void seen.push(item.n));
    await app.use(async () => {
      for (const item = { n: 0 }; item.n < 2; item.n++) await batcher.add(item);
    });
    await app.direct('direct');
    await app.execute(await app.preview('executed')).expect(200);
    await until(() => seen.length === 4);
    expect(seen).toEqual([0, 1, 0, 1]);
  });

  it('makes a job real that starts after its execution has committed', async () => {
    const [limit, { open, opened }] = [pLimit(1), gate()];
    await app.use((name) => void limit(() => app.write(name)));
    void limit(() => opened);
    await app.execute(await app.preview('late')).expect(200);
    open();
    await limit(async () => {});
    expect(await app.stored()).toEqual(['late']);
  });
});

(hasServer ? describe : describe.skip)('a preview that passes its time limit (needs a server)', () => {
  let app: LinesApp;
  beforeAll(async () => {
    app = await startLinesApp({ options: { limits: { duration: 300 } } });
  });
  afterAll(() => app.close());

  it.each(['async-mutex', 'async-lock'])('runs its finally and gives up its %s', async (kind) => {
    const [exclusively, { open, opened }, finished] = [LIMITERS[kind](), gate(), []];
    await app.use((name) =>
      exclusively(async () => {
        try {
          if (name === 'slow') await opened;
          await app.write(name);
        } finally {
          finished.push(name);
        }
      }),
    );
    expect(blockers(await app.preview('slow'))).toEqual(['limit_exceeded']);
    const direct = app.direct('direct');
    open();
    await direct;
    expect([finished, await app.stored()]).toEqual([['slow', 'direct'], ['direct']]);
  });
});
