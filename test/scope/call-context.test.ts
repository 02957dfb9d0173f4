import { AsyncLocalStorage } from 'node:async_hooks';
import { runInNewContext } from 'node:vm';
import { Controller, Inject, Injectable, Logger, Post, Req, Scope, UseGuards } from '@nestjs/common';
import { DeadLetters, Effect, Plannable } from 'nestjs-plannable';
import ts from 'typescript';
import { DataSource } from 'typeorm';
import { Keyring } from '../../lib/postgres/store/keyring.js';
import { changesPrivateFields } from '../../lib/scope/arguments/private-fields.js';
import { NameGuard, SECRET } from '../support/app.js';
import { createDatabase } from '../support/database.js';
import { requireWithNest } from '../support/require-with-nest.js';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { until } from '../support/until.js';

const { ClsModule, ClsService, CLS_REQ } = requireWithNest('nestjs-cls');
const { ClsPluginTransactional, TransactionHost } = requireWithNest('@nestjs-cls/transactional');
const { TransactionalAdapterTypeOrm } = requireWithNest('@nestjs-cls/transactional-adapter-typeorm');

const TENANT = Symbol('tenant');
const storage = new AsyncLocalStorage();
const current = () => storage.getStore() as ReturnType<typeof JSON.parse>;
const sent = [];
let down = false;
let handler: (letters: Letters, request) => unknown;
let look: (mailer) => unknown;

class Draft {
  subject = '';
  title() {
    return `Re: ${this.subject}`;
  }
}

@Injectable({ scope: Scope.REQUEST })
class Mailer {
  readonly #sender = 'shop';
  readonly logger = new Logger('Mailer');
  readonly draft = new Draft();
  readonly options = { language: 'en', format: (text: string) => `<${text}>` };
  body = '';
  lines: string[] = [];
  [TENANT] = '';

  get sender() {
    return this.#sender;
  }

  @Effect() async send(): Promise<void> {
    if (down) throw new Error('The receiver is down.');
    sent.push(await look(this));
  }
}

@Injectable({ scope: Scope.REQUEST })
class Translator {
  #language = 'en';

  use(language: string) {
    this.#language = language;
    return this;
  }

  @Effect() async send(): Promise<void> {
    sent.push(this.#language);
  }
}

@Controller()
@UseGuards(NameGuard)
class Letters {
  constructor(
    @Inject(Mailer) readonly mailer: Mailer,
    @Inject(Translator) readonly translator: Translator,
  ) {}

  @Post('letters')
  @Plannable()
  async post(@Req() request) {
    await handler(this, request);
  }
}

let database, lab: Lab;
const start = () =>
  startScriptedApp({
    database,
    imports: [
      ClsModule.forRoot({
        global: true,
        middleware: { mount: true, generateId: true, idGenerator: () => 'r1' },
        plugins: [
          new ClsPluginTransactional({
            adapter: new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource }),
          }),
        ],
      }),
    ],
    controllers: [Letters],
    providers: [Mailer, Translator, { provide: 'STORAGE', useValue: storage }],
    options: { delivery: { attempts: 1 } },
  });
const cls = () => lab.app.get(ClsService);
const deadLetters = () => lab.app.get(DeadLetters);
const preview = async () => (await lab.http.post('/letters/plan').expect(200)).body;
const delivered = () =>
  until(
    async () =>
      (await lab.dataSource.query(`SELECT FROM plannable.outbox WHERE state = 'pending'`)).length === 0,
  );

beforeAll(async () => void (database = await createDatabase()));
beforeEach(async () => {
  lab = await start();
  await lab.dataSource.query('DELETE FROM plannable.outbox');
});
afterEach(() => lab.close());
afterAll(() => database.close());

/** What the effects see in a direct call, in their first delivery, and in a retry by a new instance of the app. */
async function observe() {
  await lab.http.post('/letters').expect(201);
  const direct = sent.splice(0);
  await lab.execute(await preview()).expect(200);
  await delivered();
  const first = sent.splice(0);

  down = true;
  await lab.execute(await preview()).expect(200);
  await delivered();
  await lab.close();
  [lab, down] = [await start(), false];
  for (const { id } of await deadLetters().list()) {
    // The operator's own context must not reach the effect.
    await storage.run({ tenant: 'operator', request: 'operator' }, () => deadLetters().retry(id));
    await delivered();
  }
  const errors = (await deadLetters().list()).map(({ error }) => error);
  return { direct, first, retried: sent.splice(0), errors };
}

/** A handler that changes something before each of two calls, and once more after them. */
const changing =
  (
    change: (value: string, mailer) => unknown,
    store: (request) => unknown = () => undefined,
  ): typeof handler =>
  ({ mailer }, request) =>
    storage.run(store(request), async () => {
      for (const value of ['a', 'b']) {
        change(value, mailer);
        await mailer.send();
      }
      change('c', mailer);
    });
const setEntry = (key: unknown) => (value: string) => current().set(key, value);
const setTenant = (value: string) => (current().tenant = value);
const mapWithRequest = (request) => new Map([['request', request]]);

it.each<[string, typeof handler, typeof look]>([
  [
    'a Map store that also holds the request',
    changing(setEntry('tenant'), mapWithRequest),
    () => [current().get('tenant'), current().has('other')],
  ],
  ['a symbol key of a Map store', changing(setEntry(TENANT), mapWithRequest), () => current().get(TENANT)],
  ['a symbol key of the CLS store', changing((value) => cls().set(TENANT, value)), () => cls().get(TENANT)],
  ['the CLS id', changing(() => {}), () => [cls().getId(), cls().run(() => cls().getId())]],
  [
    'an object in a store that also holds the request',
    changing(
      (value) => (current().user.name = value),
      (request) => ({ user: { request } }),
    ),
    () => current().user.name,
  ],
  ['the absence of a store', changing(() => {}), () => current() ?? 'none'],
  [
    'a field under a symbol',
    changing((value, mailer) => (mailer[TENANT] = value)),
    (mailer) => mailer[TENANT],
  ],
  [
    'the absence of a field that is added later',
    changing((value, mailer) => (mailer[`cc_${value}`] = true)),
    (mailer) => [mailer.cc_a, mailer.cc_b, mailer.cc_c],
  ],
  [
    'a field that holds a function beside its data',
    changing((value, { options }) => (options.language = value)),
    ({ options }) => options.format(options.language),
  ],
  [
    'a field of an unknown class',
    changing((value, { draft }) => (draft.subject = value)),
    ({ draft }) => draft.title(),
  ],
  [
    'a logger and a constant private field',
    changing(() => {}),
    ({ logger, sender }) => [logger.context, sender],
  ],
  [
    'a working entity manager, if it was called in a CLS transaction',
    ({ mailer }) => lab.app.get(TransactionHost).withTransaction(() => mailer.send()),
    () => lab.app.get(TransactionHost).tx.query('SELECT 1 AS one'),
  ],
])('every delivery of an effect sees what a direct call does: %s', async (_name, given, read) => {
  [handler, look] = [given, read];
  const { direct, ...deferred } = await observe();
  expect(deferred).toEqual({ first: direct, retried: direct, errors: [] });
});

it.each<[string, typeof handler, typeof look]>([
  ['store.STORAGE.request', changing(() => {}, mapWithRequest), () => current().get('request').method],
  ['store.STORAGE.request', changing(setTenant, (request) => ({ request })), () => current().request.method],
  ['Symbol(CLS_REQ)', changing(() => {}), () => cls().get(CLS_REQ)?.method],
  ['store.STORAGE', changing(setEntry(Draft), mapWithRequest), () => current()?.get(Draft)],
  ['Mailer.body', changing((value, mailer) => (mailer.body = value.repeat(9000))), ({ body }) => body[0]],
  [
    'Mailer.lines',
    changing((value, { lines }) => lines.push(value.repeat(9000))),
    ({ lines }) => lines.length,
  ],
])(
  '%s reaches the first delivery as it was, and fails a retry in another process',
  async (place, given, read) => {
    [handler, look] = [given, read];
    const { direct, ...deferred } = await observe();
    const error = expect.stringContaining(`${place} was not stored`);
    expect(deferred).toEqual({ first: direct, retried: [], errors: [error, error] });
  },
);

it('a request-scoped provider that changes a private field blocks the plan', async () => {
  handler = ({ translator }) => translator.use('fr').send();
  const plan = await preview();
  expect([blockers(plan), plan.validation[0].repair]).toEqual([
    ['effect_not_serializable'],
    expect.stringContaining('private keyword'),
  ]);
});

describe.each(['ES2021', 'ES2022'] as const)('in a class that is compiled for %s', (target) => {
  it.each([
    [true, '#a = 1; use(a) { this.#a = a; }'],
    [true, '#a = 1; constructor({ b } = {}) { this.b = b; } next() { this.#a++; }'],
    [true, '#a = {}; use(b) { this.#a.b = b; }'],
    [true, '#a = []; use(b) { this.#a.push(b); }'],
    [true, '#a = new Map(); use(b) { this.#a.set(b, 1); }'],
    [false, '#a; constructor(a) { if (a) { this.#a = a; } } is(b) { return this.#a === b; }'],
    [false, '#queue = globalThis.queue; send(job) { this.#queue.add(job); }'],
    [false, '#client; send() { this.#client ??= {}; }'],
  ])('whether a private field changes is %s for %s', (expected, members) => {
    const code = ts.transpile(`class Example { ${members} }`, { target: ts.ScriptTarget[target] });
    expect(changesPrivateFields(runInNewContext(`${code}; new Example()`))).toBe(expected);
  });
});

it("a store that is the request itself reaches the effect, and the caller's credentials are not stored", async () => {
  handler = ({ mailer }, request) => storage.run(request, () => mailer.send());
  look = () => current().headers.authorization;
  await lab.execute(await preview()).expect(200);
  await delivered();
  down = true;
  const { plan_id } = (await lab.execute(await preview()).expect(200)).body;
  await delivered();
  down = false;
  const [{ args }] = await lab.dataSource.query(
    'SELECT args::text FROM plannable.outbox WHERE plan_id = $1',
    [plan_id],
  );
  const stored = JSON.stringify(new Keyring([SECRET]).open(`${plan_id}/effect.0`, args));
  expect(sent.splice(0)).toEqual(['Bearer ada']);
  expect(stored).toContain('STORAGE');
  expect(stored).not.toContain('Bearer');
});
