import { setTimeout as sleep } from 'node:timers/promises';
import { BadRequestException, Injectable, Scope, Inject } from '@nestjs/common';
import { APP_INTERCEPTOR } from '@nestjs/core';
import { Source } from 'nestjs-plannable';
import { of, tap } from 'rxjs';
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
  mode = MODES;
  token;
  timer;

  constructor(
    @Inject(Memo) readonly memo: Memo,
    @Inject('RECENT') readonly recent: string[],
  ) {}

  remember(value) {
    this.latest = value;
  }

  forget() {
    delete this.latest;
  }

  @Source({ name: 'token', version: () => 1 })
  async refreshToken(): Promise<void> {
    this.token = 'refreshed';
  }

  snapshot() {
    const { rate, byCountry, large, exempt, history, settings, note, tally, latest, memo, recent } = this;
    const sample = [large.size, large.get(1), large.has(2), [...large].at(-1)];
    return JSON.stringify([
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

let lab: Lab, rates: Rates;

beforeAll(async () => {
  lab = await startScriptedApp({
    entities: [Note],
    providers: [
      Rates,
      Memo,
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
  ['an injected array', () => rates.recent.push('de')],
])(
  'a preview changes its own copy of %s, and the execute the real one',
  async (_name, ...[change, arrange]) => {
    arrange?.();
    const before = rates.snapshot();
    let seen;
    const plan = await lab.preview(() => {
      change();
      seen = rates.snapshot();
    });
    const previewed = seen;
    expect([previewed === before, rates.snapshot()]).toEqual([false, before]);
    await lab.execute(plan).expect(200);
    expect(rates.snapshot()).toBe(previewed);
  },
);

it('an order after a preview is stored at the real rate', async () => {
  const { rate } = rates;
  await lab.preview(() => (rates.rate = 99));
  await lab.direct((db) => db.manager.insert(Note, { id: String(rates.rate) }));
  expect(await stored(lab.dataSource)).toBe(String(rate));
});

it('dependencies and frozen constants keep their identity', async () => {
  const memo = rates.memo;
  const { plan } = await lab.run((db) =>
    db.manager.insert(Note, { id: `${rates.memo === memo} ${rates.mode === MODES}` }),
  );
  expect(plan.changes[0].rows[0].after).toEqual({ id: 'true true' });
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
  it.each([Semaphore, JobQueue, KeyedLock])(
    '%p lets a preview wait behind a direct call, and keeps their rows apart',
    async (type) => {
      const lock = lab.app.get(type);
      let [arrived, isOpen] = [0, false];
      lab.use(async (db, { mode }) => {
        const id = `${mode[0]}${++arrived}`;
        await lock.run(async () => {
          await until(() => isOpen);
          await sleep(1);
          await db.manager.insert(Note, { id });
        });
      });
      const answers = [];
      for (const path of ['/run', '/run/plan', '/run']) {
        answers.push(lab.http.post(path).then());
        await until(() => arrived === answers.length);
      }
      isOpen = true;
      const [, { body: plan }] = await Promise.all(answers);
      expect([plan.changes[0].rows.map(({ key }) => key.id), await stored(lab.dataSource)]).toEqual([
        ['p2'],
        'd1d3',
      ]);
    },
  );
});
