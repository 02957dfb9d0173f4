import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Inject, Injectable, Post, Req, UseGuards } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { Effect, Plannable, Source } from 'nestjs-plannable';
import { Column, DataSource, Entity, PrimaryGeneratedColumn } from 'typeorm';
import { NameGuard, startApp } from '../support/app.js';
import { createDatabase, type Database } from '../support/database.js';

@Entity()
class Note {
  @PrimaryGeneratedColumn() id: number;
  @Column() text: string;
}

class Basket {
  total() {
    return 1;
  }
}

/** The options that a repair may name: the module's, `@Plannable`'s, `@Effect`'s, `@Source`'s and TypeORM's. */
type Settings = Partial<Record<'module' | 'plannable' | 'effect' | 'source' | 'orm', object>>;

interface Case {
  /** What the first try must be told. Its first group is the text to paste. */
  repair: RegExp;
  /** Puts the pasted options where the repair says. */
  apply: (pasted) => Settings;
  handler: (tools: { db: DataSource; outside; request }) => unknown;
  settings?: Settings;
  middleware?: (db: DataSource) => unknown;
  /** The app has a second data source, on another database. */
  hasArchive?: true;
  /** Sent with the preview alone. */
  headers?: object;
  /** Another plan is open by then. */
  second?: true;
}

const telemetry = createServer((_request, response) => response.end());
const folder = mkdtempSync(path.join(tmpdir(), 'repairs-'));
const log = path.join(folder, 'app.log');
const address = () => `http://127.0.0.1:${(telemetry.address() as AddressInfo).port}`;
let database: Database;
let calls = 0;

const write: Case['handler'] = ({ db }) => db.manager.insert(Note, [{ text: 'a' }, { text: 'b' }]);
const inModule = (module): Settings => ({ module });

/** A bound that is too low for the handler, and is enough once raised. */
const bound = (group: string, name: string, low: number, handler = write): Case => ({
  settings: { module: { [group]: { [name]: low } } },
  handler,
  repair: new RegExp(`raise ${group}\\.${name} in PlannableModule`),
  apply: () => ({ module: { [group]: { [name]: 1_000_000 } } }),
});

const CASES: Record<string, Case> = {
  'show, on the operation': {
    settings: { plannable: { show: [] } },
    handler: write,
    repair: /add (show: \[.*?\]) to @Plannable/,
    apply: (plannable) => ({ plannable }),
  },
  'show, on the module, for a table with no entity': {
    settings: { plannable: { show: [] } },
    handler: ({ db }) => db.query('INSERT INTO other."Tally" VALUES (1)'),
    repair: /add (show: \[.*?\]) to .* PlannableModule/,
    apply: inModule,
  },
  replayHeaders: {
    headers: { 'x-tone': 'formal' },
    handler: ({ outside, request }) => outside.send(request.headers['x-tone'] ? 'Dear Sir' : 'Hi'),
    repair: /add (replayHeaders: \[.*?\]) to PlannableModule/,
    apply: inModule,
  },
  allowHosts: { handler: () => fetch(address()), repair: /(allowHosts: \[.*?\])/, apply: inModule },
  allowPaths: { handler: () => writeFileSync(log, ''), repair: /(allowPaths: \[.*?\])/, apply: inModule },
  'classes, for an effect': {
    handler: ({ outside }) => outside.send(new Basket()),
    repair: /Add (classes: \[.*?\]) to PlannableModule/,
    apply: inModule,
  },
  'classes, for a source': {
    settings: { source: { version: String } },
    handler: ({ outside }) => outside.price(new Basket()),
    repair: /(classes: \[.*?\])/,
    apply: inModule,
  },
  inline: {
    handler: async ({ outside }) => (await outside.send('a')).id,
    repair: /Add inline: \{ placeholder \} to its @Effect/,
    apply: () => ({ effect: { inline: { placeholder: () => ({ id: 'some-id' }) } } }),
  },
  'describe, for a deferred effect': {
    handler: ({ outside }) => outside.send({ to: 'ada', turn: calls++ }),
    repair: /out of the describe option of the @Effect/,
    apply: () => ({ effect: { describe: ({ to }) => ({ to }) } }),
  },
  'describe, for an inline effect': {
    settings: { effect: { inline: { placeholder: () => ({ id: 'some-id' }) } } },
    handler: ({ outside }) => outside.send({ to: 'ada', turn: calls++ }),
    repair: /out of its describe option/,
    apply: () => ({ effect: { describe: ({ to }) => ({ to }) } }),
  },
  version: {
    handler: ({ outside }) => outside.price(),
    repair: /Give its @Source a version/,
    apply: () => ({ source: { version: String } }),
  },
  'maxAge and isolation': {
    handler: ({ outside }) => outside.price(),
    repair: /give it a maxAge, and the operation (isolation: \{.*?\})/,
    apply: (plannable) => ({ plannable, source: { maxAge: 60_000 } }),
  },
  dataSource: {
    hasArchive: true,
    handler: ({ outside }) => outside.archive.manager.insert(Note, { text: 'a' }),
    repair: /name it in PlannableModule's dataSource option/,
    apply: () => ({ module: { dataSource: 'archive' } }),
  },
  poolSize: {
    settings: { orm: { poolSize: 1 } },
    middleware: holdingAConnection,
    handler: write,
    repair: /Raise the data source's poolSize to 3/,
    apply: () => ({ orm: { poolSize: 3 } }),
  },
  'limits.rows': bound('limits', 'rows', 1),
  'limits.bytes': bound('limits', 'bytes', 1),
  'limits.body': bound('limits', 'body', 1),
  'limits.effects': bound('limits', 'effects', 1, ({ outside }) =>
    Promise.all([1, 2].map((n) => outside.send(n))),
  ),
  'limits.duration': bound('limits', 'duration', 100, () => sleep(150)),
  'limits.duration, for slow middleware': {
    ...bound('limits', 'duration', 100),
    middleware: () => (_request, _response, next) => sleep(150).then(next),
  },
  'quota.plans': { ...bound('quota', 'plans', 1), second: true },
  'quota.bytes': { ...bound('quota', 'bytes', 1), second: true },
};

/** Starts an app with these settings, previews and executes once, and gives all that the app was told. */
async function attempt(
  { handler, settings: given, headers = {}, middleware, hasArchive, second }: Case,
  applied: Settings = {},
) {
  const settings = (name: keyof Settings) => ({ ...given?.[name], ...applied[name] });

  @Injectable()
  class Outside {
    archive: DataSource;

    @Effect(settings('effect'))
    async send(_message: unknown) {
      return { id: 'sent-1' };
    }

    @Source({ name: 'prices', ...settings('source') })
    async price(basket?: unknown) {
      return (basket as Basket | undefined)?.total() ?? 1;
    }
  }

  @Controller()
  class RepairedController {
    constructor(
      @Inject(DataSource) private readonly db: DataSource,
      @Inject(Outside) private readonly outside: Outside,
    ) {}

    @Post('run')
    @UseGuards(NameGuard)
    @Plannable({ show: [Note], ...settings('plannable') })
    async run(@Req() request) {
      await handler({ db: this.db, outside: this.outside, request });
    }
  }

  const logged: unknown[] = [];
  const keep = (line: unknown) => logged.push(line);
  const archive = hasArchive ? await createDatabase() : undefined;
  const orm = archive && { ...archive.options, name: 'archive', entities: [Note], synchronize: true };
  const app = await startApp({
    database,
    entities: [Note],
    controllers: [RepairedController],
    providers: [Outside],
    imports: orm ? [TypeOrmModule.forRoot(orm)] : [],
    options: settings('module'),
    orm: settings('orm'),
    logger: { log: () => {}, warn: keep, error: keep },
    configure: (nest) => middleware && nest.use(middleware(nest.get(DataSource))),
  });
  try {
    if (archive) app.app.get(Outside).archive = app.app.get('archiveDataSource');
    await app.dataSource.query('CREATE SCHEMA IF NOT EXISTS other');
    await app.dataSource.query('CREATE TABLE IF NOT EXISTS other."Tally" (n int)');
    const http = app.as(`caller ${calls++}`);
    const preview = () => http.post('/run/plan').set(headers).send({ any: 'body' });
    if (second) await preview().expect(200);
    const { body: plan } = await preview();
    const execution = plan.links && (await http.post(plan.links.execute));
    const repairs = [plan, ...(plan.validation ?? []), execution?.body].flatMap((part) => part?.repair ?? []);
    return { told: [...repairs, ...logged].join('\n'), repairs, status: execution?.status };
  } finally {
    await app.close();
    await archive?.close();
  }
}

function holdingAConnection(dataSource: DataSource) {
  return async (_request, response, next) => {
    const runner = dataSource.createQueryRunner();
    await runner.connect();
    response.once('close', () => runner.release());
    next();
  };
}

/** Evaluates the text of a repair as the source code that it would become. */
function paste(text = ''): object {
  // oxlint-disable-next-line typescript/no-implied-eval
  return new Function('Note', 'Basket', 'maxAge', `return { ${text} };`)(Note, Basket, 60_000);
}

beforeAll(async () => {
  database = await createDatabase();
  await new Promise<void>((resolve) => telemetry.listen(0, '127.0.0.1', resolve));
  writeFileSync(log, '');
});
afterAll(async () => {
  telemetry.close().closeAllConnections();
  rmSync(folder, { recursive: true });
  await database.close();
});

it.each(Object.entries(CASES))('the repair that names %s makes the plan execute', async (_option, given) => {
  const { told } = await attempt(given);
  expect(told).toMatch(given.repair);
  const repaired = await attempt(given, given.apply(paste(given.repair.exec(told)![1])));
  expect(repaired).toMatchObject({ repairs: [], status: 200 });
});
