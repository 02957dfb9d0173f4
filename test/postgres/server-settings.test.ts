import { createRequire } from 'node:module';
import { trace } from '@opentelemetry/api';
import { PgInstrumentation } from '@opentelemetry/instrumentation-pg';
import { BasicTracerProvider } from '@opentelemetry/sdk-trace-base';
import { Injectable } from '@nestjs/common';
import { Effect } from 'nestjs-plannable';
import pg from 'pg';
import { Column, CreateDateColumn, Entity, PrimaryGeneratedColumn, type DataSource } from 'typeorm';
import { createDatabase } from '../support/database.js';
import { describeOnServer } from '../support/letters-app.js';
import { outline, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { until } from '../support/until.js';

@Entity('parcel')
class Parcel {
  @PrimaryGeneratedColumn() id: number;
  @Column('bytea') label: Buffer;
  @Column('timestamptz') due: Date;
  @Column('interval') transit: string;
  @Column('float8') weight: number;
  @Column('timestamptz') packed: Date;
  @CreateDateColumn({ type: 'timestamptz' }) created: Date;
}

const LABEL = Buffer.from([0, 0x5c, 0x78, 0x5c, 0x5c, 0x31, 0xff, 0x27]);
const sent: string[] = [];

@Injectable()
class Courier {
  @Effect()
  async notify(text: string): Promise<void> {
    sent.push(text);
  }
}

let lab: Lab;
afterEach(() => lab.close());

const start = async (setup) =>
  (lab = await startScriptedApp({ entities: [Parcel], providers: [Courier], ...setup }));

/** Plans and executes an insert, an update and an effect. */
async function expectShipped() {
  sent.length = 0;
  const parcel = {
    label: LABEL,
    due: new Date('2031-02-03T04:05:06Z'),
    transit: '1 day 2 hours',
    weight: 0.1,
  };
  await lab.dataSource.query('TRUNCATE parcel');
  await lab.dataSource.manager.insert(Parcel, { ...parcel, packed: parcel.due });
  const { plan } = await lab.run(async (dataSource: DataSource) => {
    await dataSource.query(
      `UPDATE parcel SET weight = weight + 0.2, transit = transit * 2, due = due + transit`,
    );
    await dataSource.manager.insert(Parcel, { ...parcel, packed: new Date() });
    await lab.app.get(Courier).notify('shipped');
  });
  expect(outline(plan).sort()).toEqual(['insert parcel x1', 'update parcel x1']);
  expect((await lab.http.get(plan.links!.self)).body.status).toBe('executed');
  await until(() => sent.length > 0);
  return plan;
}

describeOnServer('server and driver settings', () => {
  it.each([
    'bytea_output=escape',
    'DateStyle=ISO,DMY',
    'IntervalStyle=iso_8601',
    'IntervalStyle=sql_standard',
    'TimeZone=Asia/Kathmandu',
    'standard_conforming_strings=off',
  ])('plans, executes and delivers with %s', async (setting) => {
    await start({ orm: { extra: { options: `-c ${setting}` } } });
    const plan = await expectShipped();
    const { after } = plan.changes.find(({ action }) => action === 'insert')!.rows[0] as { after };
    expect(after).toMatchObject({ due: '2031-02-03T04:05:06.000Z', weight: 0.1 });
    expect(await lab.dataSource.query('SELECT DISTINCT label FROM parcel')).toEqual([{ label: LABEL }]);
  });

  it('plans under another DateStyle, but blocks a time of the clock, which could not be executed', async () => {
    await start({ orm: { extra: { options: '-c DateStyle=SQL,DMY' } } });
    const insert = (packed: Date) => (dataSource: DataSource) =>
      dataSource.manager.insert(Parcel, { label: LABEL, due: packed, transit: '1 day', weight: 1, packed });
    await lab.run((dataSource) =>
      dataSource.query(`INSERT INTO parcel VALUES (0, '', '2001-02-03', '1 day', 1, '2001-02-03')`),
    );
    const plan = await lab.preview((dataSource) => insert(new Date())(dataSource));
    expect(plan.validation).toMatchObject([{ repair: expect.stringContaining('-c DateStyle=ISO') }]);
  });

  it("does not depend on the app's type parsers", async () => {
    await start({});
    const { builtins } = pg.types;
    const oids = [
      builtins.BYTEA,
      builtins.TIMESTAMPTZ,
      builtins.INT8,
      builtins.BOOL,
      builtins.JSONB,
      builtins.JSON,
    ];
    const usual = oids.map((oid) => pg.types.getTypeParser(oid));
    for (const oid of oids) pg.types.setTypeParser(oid, (text) => `parsed ${text}`);
    try {
      await expectShipped();
    } finally {
      oids.forEach((oid, at) => pg.types.setTypeParser(oid, usual[at]));
    }
  });

  it("works in pg's pipeline mode", async () => {
    await start({ orm: { extra: { pipeline: true } } });
    await expectShipped();
  });

  it.each(['pg_current_wal_flush_lsn', 'pg_is_in_recovery'])(
    'previews on the primary if the server rejects %s',
    async (name) => {
      const database = await createDatabase();
      const server = { url: database.options.url };
      const extra = { options: '-c search_path=public,pg_catalog' };
      await start({
        database,
        orm: { url: undefined, extra, replication: { master: server, slaves: [server] } },
      });
      await lab.dataSource.query(`CREATE FUNCTION public.${name}() RETURNS boolean LANGUAGE plpgsql
        AS $$ BEGIN RAISE feature_not_supported; END $$`);
      lab.close = (
        (close) => () =>
          close().then(() => database.close())
      )(lab.close);
      await expectShipped();
    },
  );
});

it("ends every span of OpenTelemetry's pg instrumentation, also when a statement fails", async () => {
  const open = new Set<object>();
  let ended = 0;
  const processor = {
    onStart: (span) => void open.add(span),
    onEnd: (span) => {
      if (open.delete(span) && span.name.startsWith('pg.query')) ended++;
    },
    forceFlush: async () => {},
    shutdown: async () => {},
  };
  trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [processor] }));
  // Jest's loader has no hooks, so the instrumentation is handed the modules that it would have patched.
  const definitions = new PgInstrumentation({ enabled: false }).getModuleDefinitions();
  const patches = [
    [definitions[0].files.find(({ name }) => name === 'pg/lib/client.js')!, pg.Client],
    [definitions[1], createRequire(import.meta.url)('pg-pool')],
  ] as const;
  for (const [definition, exports] of patches) definition.patch!(exports);
  try {
    await start({});
    await expectShipped();
    const refused = await lab.preview((dataSource) => dataSource.query('UPDATE parcel SET weight = 1 / 0'));
    expect(refused.status).toBe('blocked');
    await lab.close();
    lab.close = async () => {};
    expect([open.size, ended > 10]).toEqual([0, true]);
  } finally {
    for (const [definition, exports] of patches) definition.unpatch!(exports);
    trace.disable();
  }
});
