import { setTimeout as sleep } from 'node:timers/promises';
import { BadRequestException, Injectable, Scope, Inject } from '@nestjs/common';
import { APP_INTERCEPTOR } from '@nestjs/core';
import { Mutex } from 'async-mutex';
import { Source } from 'nestjs-plannable';
import { BehaviorSubject, debounceTime, of, tap } from 'rxjs';
import { hasServer } from '../support/database.js';
import { startApp } from '../support/app.js';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';
import { until } from '../support/until.js';
import { Note, stored } from './note-entity.js';

const MODES = Object.freeze({ strict: true });

class Tally {
  counts = {};
  add(name) {
    this.counts[name] = (this.counts[name] ?? 0) + 1;
  }
}

class Account {
  balance = 100;
  debit(amount) {
    this.balance = this.balance - amount;
  }
}

class LoadingCache {
  entries = new Map();
  async load(key, produce) {
    if (!this.entries.has(key)) this.entries.set(key, await produce());
  }
}

class Status {
  static OPEN = new Status();
}

@Injectable()
class Prices extends Map {
  set(key, value) {
    return super.set(key.toLowerCase(), value);
  }
}

@Injectable({ scope: Scope.TRANSIENT })
class Memo {
  last = 'none';
}

@Injectable()
class Rates {
  declare latest;
  rate = 10;
  byCountry = new Map([['de', { rate: 19 }]]);
  large = new Map(Array.from({ length: 2000 }, (_, id) => [id, { rate: id }]));
  exempt = new Set(['ch']);
  history = [{ rate: 5 }];
  settings = { rounding: { digits: 2 } };
  note = Object.assign(new Note(), { id: 'kept' });
  tally = new Tally();
  account = new Account();
  loading = new LoadingCache();
  current = new BehaviorSubject(1);
  members = new Set([this.history[0], { rate: 0 }]);
  ready = Promise.resolve(new Map());
  bytes = Buffer.alloc(1);
  round = (amount) => amount;
  allowed = [Status.OPEN];
  mode = MODES;
  token;
  timer;

  constructor(
    @Inject(Memo) readonly memo: Memo,
    @Inject(Prices) readonly prices: Prices,
    @Inject('RECENT') readonly recent: string[],
  ) {}

  remember(value) {
    this.latest = value;
  }

  roundWith(round) {
    this.round = round;
  }

  forget() {
    delete this.latest;
  }

  @Source({ name: 'token', version: () => 1 })
  async refreshToken(): Promise<void> {
    this.token = 'refreshed';
  }

  async snapshot() {
    const more = [
      this.account,
      [...this.loading.entries],
      this.current.value,
      [...this.members],
      [...(await this.ready)],
      this.bytes,
      this.round(1.5),
      [...this.prices],
    ];
    const { rate, byCountry, large, exempt, history, settings, note, tally, latest, memo, recent } = this;
    const sample = [large.size, large.get(1), large.has(2), [...large].at(-1)];
    return JSON.stringify([
      more,
      rate,
      [...byCountry],
      sample,
      [...exempt],
      history,
      settings,
      note,
      tally,
      latest,
      memo.last,
      recent,
    ]);
  }
}

@Injectable()
class Metrics {
  calls = 0;
}

/** Keeps each answer under its key, as an idempotency interceptor does. */
@Injectable()
class Idempotency {
  answers = new Map();

  intercept(context, next) {
    const key = context.switchToHttp().getRequest().headers['idempotency-key'];
    if (this.answers.has(key)) return of(this.answers.get(key));
    return next.handle().pipe(tap((answer) => key && this.answers.set(key, answer)));
  }
}

@Injectable()
class Semaphore {
  active = 0;
  waiting = [];

  async run(job) {
    if (this.active >= 1) await new Promise((resolve) => this.waiting.push(resolve));
    else this.active++;
    try {
      return await job();
    } finally {
      if (this.waiting.length > 0) this.waiting.shift()();
      else this.active--;
    }
  }
}

@Injectable()
class JobQueue {
  jobs = [];
  isRunning = false;

  run(job) {
    return new Promise((resolve, reject) => {
      this.jobs.push({ job, resolve, reject });
      void this.next();
    });
  }

  async next() {
    if (this.isRunning) return;
    this.isRunning = true;
    for (let entry; (entry = this.jobs.shift());) await entry.job().then(entry.resolve, entry.reject);
    this.isRunning = false;
  }
}

@Injectable()
class KeyedLock {
  locks = new Map();

  async run(job) {
    while (this.locks.has('key')) await this.locks.get('key');
    const running = job();
    this.locks.set('key', running);
    return running.finally(() => this.locks.delete('key'));
  }
}

/** Looks somewhat like a batching writer, and is none. */
@Injectable()
class Quota {
  used = [];
  rate = new BehaviorSubject(10);
  settled = this.rate.pipe(debounceTime(10));

  onModuleInit() {
    setInterval(() => (this.used = []), 60_000).unref();
  }

  consume(name) {
    this.check();
    this.used.push(name);
  }

  check() {
    if (this.used.length > 0) throw new BadRequestException();
  }

  drain() {
    return this.used.splice(0);
  }

  setRate(rate) {
    this.rate.next(rate);
  }
}

@Injectable()
class InlineLock {
  waiting = [];
  isBusy = false;
  results = new Map();

  async run(job) {
    if (this.isBusy) await new Promise((resolve) => this.waiting.push(resolve));
    this.isBusy = true;
    try {
      this.results.set('latest', await job());
    } finally {
      if (this.waiting.length > 0) this.waiting.shift()();
      else this.isBusy = false;
    }
  }
}

@Injectable()
class Locks {
  queue = new JobQueue();
  mutexes = new Map();
  waitingByKey = new Map();

  async byKey(job) {
    const waiting = this.waitingByKey.get('key');
    if (waiting) await new Promise((resolve) => waiting.push(resolve));
    else this.waitingByKey.set('key', []);
    try {
      await job();
    } finally {
      const next = this.waitingByKey.get('key').shift();
      if (next) next();
      else this.waitingByKey.delete('key');
    }
  }

  byMutex(job) {
    if (!this.mutexes.has('key')) this.mutexes.set('key', new Mutex());
    return this.mutexes.get('key').runExclusive(job);
  }
}

let lab: Lab, rates: Rates;

beforeAll(async () => {
  lab = await startScriptedApp({
    entities: [Note],
    providers: [
      Rates,
      Memo,
      Prices,
      Quota,
      InlineLock,
      Locks,
      Metrics,
      Semaphore,
      JobQueue,
      KeyedLock,
      { provide: 'RECENT', useValue: [] },
      { provide: APP_INTERCEPTOR, useClass: Idempotency },
    ],
    options: { sharedState: [Metrics] },
  });
  rates = lab.app.get(Rates);
});
afterAll(() => lab.close());
beforeEach(() => lab.reset());

it.each([
  ['a number', () => rates.rate++],
  ['a map', () => rates.byCountry.set('fr', { rate: 20 })],
  ['an object in a map', () => rates.byCountry.get('de').rate++],
  ['a large map', () => [rates.large.get(1).rate++, rates.large.delete(2), rates.large.set(-1, { rate: 0 })]],
  ['a set', () => rates.exempt.clear()],
  ['an array', () => rates.history.push({ rate: rates.history[0].rate++ })],
  ['a nested object', () => rates.settings.rounding.digits++],
  ['an entity', () => (rates.note.id = 'changed')],
  ['a hand-written data structure', () => rates.tally.add('de')],
  ['a field that did not exist yet', () => rates.remember('first')],
  ['a field that was deleted', () => [rates.forget(), rates.remember('second')], () => rates.forget()],
  ["a transient provider's field", () => (rates.memo.last = 'changed')],
  ['an instance with methods', () => rates.account.debit(30)],
  ['a helper with async methods', () => rates.loading.load('de', () => 19)],
  ['a BehaviorSubject', () => rates.current.next(2)],
  ['an object in a set', () => [...rates.members].at(-1).rate++],
  ["a promise's result", async () => (await rates.ready).set('de', 19)],
  ['a buffer', () => rates.bytes[0]++],
  ['a function', () => rates.roundWith(Math.floor)],
  ['a provider that extends Map', () => rates.prices.set('DE', 19)],
  ['an injected array', () => rates.recent.push('de')],
])(
  'a preview changes its own copy of %s, and the execute the real one',
  async (_name, ...[change, arrange]) => {
    arrange?.();
    const before = await rates.snapshot();
    let seen;
    const plan = await lab.preview(async () => {
      await change();
      seen = await rates.snapshot();
    });
    const previewed = seen;
    expect([previewed === before, await rates.snapshot()]).toEqual([false, before]);
    await lab.execute(plan).expect(200);
    expect(await rates.snapshot()).toBe(previewed);
  },
);

it('an order after a preview is stored at the real rate', async () => {
  const { rate } = rates;
  await lab.preview(() => (rates.rate = 99));
  await lab.direct((db) => db.manager.insert(Note, { id: String(rates.rate) }));
  expect(await stored(lab.dataSource)).toBe(String(rate));
});

it('dependencies, constants and a set’s members keep their identity', async () => {
  const memo = rates.memo;
  const { plan } = await lab.run((db) =>
    db.manager.insert(Note, {
      id: `${rates.memo === memo} ${rates.mode === MODES} ${rates.allowed.includes(Status.OPEN)} ${rates.members.has(rates.history[0])}`,
    }),
  );
  expect(plan.changes[0].rows[0].after).toEqual({ id: 'true true true true' });
});

it("an interceptor does not keep a preview's answer for the direct call", async () => {
  lab.use(async (db) => {
    await db.manager.insert(Note, { id: 'a' });
  });
  await lab.http.post('/run/plan').set('Idempotency-Key', 'once').expect(200);
  await lab.http.post('/run').set('Idempotency-Key', 'once').expect(201);
  expect(await stored(lab.dataSource)).toBe('a');
});

it('a provider in sharedState, and what a source keeps, are real in a preview', async () => {
  const metrics = lab.app.get(Metrics);
  await lab.preview(() => [metrics.calls++, rates.refreshToken()]);
  expect([metrics.calls, rates.token]).toEqual([1, 'refreshed']);
});

it('a method that checks, returns or is read back is not taken for a batching writer’s', async () => {
  const quota = lab.app.get(Quota);
  const { plan, returned } = await lab.run(() => {
    quota.consume('a');
    quota.setRate(20);
    return [quota.drain(), quota.rate.value];
  });
  expect([plan.effects, returned]).toEqual([[], [['a'], 20]]);
  const refused = await lab.preview(() => [quota.consume('a'), quota.consume('b')]);
  expect(refused.status).toBe('blocked');
});

it("a lock's other fields stay private", async () => {
  const lock = lab.app.get(InlineLock);
  await lab.preview(() => lock.run(() => 'previewed'));
  expect(lock.results.get('latest')).not.toBe('previewed');
});

it('a preview does not wake a request that is waiting in a field', async () => {
  const waiting = new Promise((resolve) => rates.remember({ resolve }));
  await lab.preview(() => rates.latest.resolve('previewed'));
  rates.latest.resolve('real');
  expect(await waiting).toBe('real');
});

it('sharedState must name providers', async () => {
  await expect(startApp({ options: { sharedState: ['Missing'] } })).rejects.toThrow(
    'sharedState lists Missing',
  );
});

it("a preview neither clears another request's timer, nor leaves one of its own", async () => {
  let [fired, ticks] = [false, 0];
  rates.timer = setTimeout(() => (fired = true), 300);
  const plan = await lab.preview(() => {
    clearTimeout(rates.timer);
    rates.timer = setInterval(() => ticks++, 1);
  });
  const ticksAtEnd = ticks;
  await until(() => fired);
  expect([ticks, plan.assumptions]).toMatchObject([ticksAtEnd, [{ dependency: 'later-work' }]]);
});

it('a change followed by a refusal counts as a guess, and a read as none', async () => {
  const lastStatus = async (user, touch) => {
    lab.use(() => {
      touch();
      throw new BadRequestException();
    });
    for (let round = 0; round < 6; round++) await lab.as(user).post('/run/plan');
    return (await lab.as(user).post('/run/plan')).status;
  };
  expect(await lastStatus('guesser', () => rates.byCountry.set('attempts', { rate: 1 }))).toBe(429);
  expect(await lastStatus('reader', () => [rates.byCountry.get('de'), rates.large.get(1), rates.tally])).toBe(
    200,
  );
});

(hasServer ? describe : describe.skip)('a hand-written lock (needs a server)', () => {
  it.each([
    ...[Semaphore, JobQueue, KeyedLock, InlineLock].map((type) => [
      type.name,
      (job) => lab.app.get(type).run(job),
    ]),
    ['a queue in a field', (job) => lab.app.get(Locks).queue.run(job)],
    ['waiting lists by key', (job) => lab.app.get(Locks).byKey(job)],
    ["a package's mutex in a map", (job) => lab.app.get(Locks).byMutex(job)],
  ])('%s lets a preview wait behind a direct call, and keeps their rows apart', async (_name, withLock) => {
    let [arrived, isOpen] = [0, false];
    lab.use(async (db, { mode }) => {
      const id = `${mode[0]}${++arrived}`;
      await withLock(async () => {
        await until(() => isOpen);
        await sleep(1);
        await db.manager.insert(Note, { id });
      });
    });
    const answers = [];
    for (const path of ['/run', '/run', '/run/plan', '/run']) {
      answers.push(lab.http.post(path).then());
      await until(() => arrived === answers.length);
    }
    isOpen = true;
    const [, , { body: plan }] = await Promise.all(answers);
    expect([plan.changes[0].rows.map(({ key }) => key.id), await stored(lab.dataSource)]).toEqual([
      ['p3'],
      'd1d2d4',
    ]);
  });
});
