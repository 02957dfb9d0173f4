import { Inject, Injectable } from '@nestjs/common';
import { DeadLetters, Effect } from 'nestjs-plannable';
import { defer, lastValueFrom, Observable } from 'rxjs';
import ts from 'typescript';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';
import { requireWithNest } from '../support/require-with-nest.js';
import { until } from '../support/until.js';

const { ClsModule, ClsService } = requireWithNest('nestjs-cls');

const sent = [];
let broken = false;

class Person {
  first = 'Ann';
  get greeting() {
    return `Dear ${this.first}`;
  }
}

@Injectable()
class Mailer {
  constructor(@Inject(ClsService) private readonly cls) {}

  @Effect({ type: 'mail', stillValid: 'isSubscribed' })
  async send(to: string): Promise<void> {
    if (broken) throw new Error('mailbox full');
    sent.push([to, this.cls.get('locale')]);
  }

  isSubscribed(to: string) {
    return to !== 'left';
  }

  @Effect()
  async greet(person: Person): Promise<void> {
    sent.push(person.greeting);
  }

  @Effect()
  stream(text: string): Observable<void> {
    return defer(async () => void sent.push(text));
  }
}

const vendor = { publish: (topic: string) => void sent.push(topic) };

let lab: Lab;
let mailer: Mailer;
beforeAll(async () => {
  const setup = (cls, request) => cls.set('locale', request.headers['accept-language']);
  lab = await startScriptedApp({
    imports: [ClsModule.forRoot({ middleware: { mount: true, setup } })],
    providers: [Mailer, { provide: 'VENDOR', useValue: vendor }],
    options: {
      delivery: { attempts: 2, backoff: 1 },
      effects: [
        { provider: 'VENDOR', methods: ['publish'], type: 'published', describe: (topic) => ({ topic }) },
      ],
    },
  });
  mailer = lab.app.get(Mailer);
});
afterAll(() => lab.close());
beforeEach(() => void (sent.length = 0));

const states = async (plan) => (await lab.http.get(`${plan.links.self}/effects`)).body.effects[0].states;

it('the first delivery has the async context of the request', async () => {
  lab.use(async () => {
    await mailer.send('ann');
  });
  const { body: plan } = await lab.http.post('/run/plan').set('Accept-Language', 'nb');
  await lab.execute(plan).expect(200);
  expect(sent).toEqual([['ann', 'nb']]);
});

it('an effect that is no longer valid is skipped, and the next goes out', async () => {
  const { plan } = await lab.run(() => Promise.all([mailer.send('left'), mailer.send('bob')]).then(() => {}));
  expect(sent.map(([to]) => to)).toEqual(['bob']);
  expect(await states(plan)).toEqual(['skipped', 'delivered']);
});

it('an argument keeps the values of its getters', async () => {
  await lab.run(async () => {
    await mailer.greet(new Person());
  });
  expect(sent).toEqual(['Dear Ann']);
});

it('an effect that returns an observable is subscribed to at delivery, and only then', async () => {
  const plan = await lab.preview(() => lastValueFrom(mailer.stream('once')));
  expect(sent).toEqual([]);
  await lab.execute(plan).expect(200);
  expect(sent).toEqual(['once']);
});

it('a listed method of another package’s provider is an effect', async () => {
  const plan = await lab.preview(() => {
    vendor.publish('news');
  });
  expect([plan.effects, sent]).toMatchObject([[{ type: 'published', items: [{ topic: 'news' }] }], []]);
  await lab.execute(plan).expect(200);
  expect(sent).toEqual(['news']);
});

it('a dead letter is listed with its error, and a retry delivers it', async () => {
  const deadLetters = lab.app.get(DeadLetters);
  broken = true;
  const { plan } = await lab.run(async () => {
    await mailer.send('cy');
  });
  await until(async () => (await deadLetters.list()).length > 0);
  const id = `${plan.plan_id}-0`;
  expect(await deadLetters.list()).toEqual([
    { id, planId: plan.plan_id, type: 'mail', attempts: 2, error: expect.stringContaining('mailbox full') },
  ]);
  expect(await deadLetters.list({ after: id })).toEqual([]);

  broken = false;
  expect([await deadLetters.retry(id), await deadLetters.retry('nonsense')]).toEqual([true, false]);
  await until(async () => (await states(plan))[0] === 'delivered');
  expect(sent.map(([to]) => to)).toEqual(['cy']);
});

it.each([
  [{ provider: 'NOBODY', methods: ['x'] }, /NOBODY, which no module provides/],
  [{ provider: 'OTHER', methods: ['nope'] }, /OTHER\.nope, which is no method/],
  [{ provider: 'OTHER', methods: ['go'], stillValid: 'nope' }, /stillValid: 'nope'/],
])('a mistake in effects fails at start-up: %j', async (effect, message) => {
  const providers = [{ provide: 'OTHER', useValue: { go() {} } }];
  await expect(
    startScriptedApp({ database: lab.database, providers, options: { effects: [effect] } }),
  ).rejects.toThrow(message);
});

it('the compiler rejects a deferred effect that returns something', () => {
  const file = `${process.cwd()}/test/outbox/returns.fixture.ts`;
  const { config } = ts.readConfigFile('tsconfig.json', (path) => ts.sys.readFile(path));
  const program = ts.createProgram(
    [file],
    ts.parseJsonConfigFileContent(config, ts.sys, process.cwd()).options,
  );
  const source = program.getSourceFile(file);
  const lines = program
    .getSemanticDiagnostics(source)
    .map(({ start }) => source.text.split('\n')[source.getLineAndCharacterOfPosition(start).line]);
  expect(lines.map((line) => line.trim())).toEqual([`@Effect({ type: 'rejected' })`]);
});
