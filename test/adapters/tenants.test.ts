import { AsyncLocalStorage } from 'node:async_hooks';
import { randomBytes } from 'node:crypto';
import { Controller, Get, Inject, Post, Req, UseGuards } from '@nestjs/common';
import { Plannable, Source } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { NameGuard, startApp, type TestApp } from '../support/app.js';
import { createDatabase, hasServer } from '../support/database.js';

const ROLE = `tenant_${randomBytes(6).toString('hex')}`;

const SCHEMA = `
  DROP SCHEMA IF EXISTS acme, globex, public CASCADE;
  CREATE SCHEMA public; CREATE SCHEMA acme; CREATE SCHEMA globex;
  CREATE TABLE public.t (id int PRIMARY KEY, tenant text, n int);
  CREATE TABLE acme.t (LIKE public.t INCLUDING ALL); CREATE TABLE globex.t (LIKE public.t INCLUDING ALL);
  INSERT INTO public.t VALUES (1, 'acme', 0), (2, 'globex', 0);
  INSERT INTO acme.t VALUES (1, 'acme', 0); INSERT INTO globex.t VALUES (1, 'globex', 0);
  ALTER TABLE public.t ENABLE ROW LEVEL SECURITY;
  CREATE POLICY own ON public.t USING (tenant = current_setting('app.' || 'tenant'));
  CREATE FUNCTION public.enter(tenant text) RETURNS text LANGUAGE sql AS $$ SELECT set_config('app.tenant', tenant, false) $$;
  GRANT USAGE ON SCHEMA public TO ${ROLE}; GRANT ALL ON public.t TO ${ROLE}`;

const CONTENTS = `
  SELECT string_agg(concat(place, '/', tenant, '=', n), ' ' ORDER BY place, tenant) AS text FROM (
    SELECT 'public' AS place, * FROM public.t UNION ALL SELECT 'acme', * FROM acme.t UNION ALL SELECT 'globex', * FROM globex.t) t
  WHERE n > 0`;

const tenants = new AsyncLocalStorage<string>();
let handler, inSource;

const increment = async (db) => {
  await db.query('SELECT n FROM t FOR UPDATE');
  await db.query('UPDATE t SET n = n + 1');
};

@Controller()
@UseGuards(NameGuard)
class Counters {
  constructor(@Inject(DataSource) private readonly dataSource: DataSource) {}

  @Post('count')
  @Plannable()
  async count(@Req() request) {
    await handler(request.runner ?? this.dataSource, this.dataSource, request);
  }

  @Source({ name: 'counted', version: () => 1 })
  async inSource(): Promise<void> {
    await inSource();
  }

  @Get('count')
  read(@Req() request) {
    return (request.runner ?? this.dataSource).query('SELECT n FROM t');
  }
}

const bySchema = (db, tenant) => db.query(`SET search_path = ${tenant}`);
const byPolicy = (db, tenant) => db.query(`SET ROLE ${ROLE}; SET app.tenant = '${tenant}'`);
const byFunction = (db, tenant) =>
  db.query(`SET ROLE ${ROLE}`).then(() => db.query('SELECT enter($1)', [tenant]));
const RESET = 'RESET ROLE; RESET ALL';

/** Gives every request a connection of its own, which it keeps until the response has finished. */
const inMiddleware = (enter) => ({
  configure: (app) =>
    app.use(async (request, response, next) => {
      const runner = (request.runner = app.get(DataSource).createQueryRunner());
      await enter(runner, request.headers['x-tenant']);
      response.on(
        'finish',
        () => void Promise.allSettled([runner.query(RESET)]).then(() => runner.release()),
      );
      next();
    }),
});

const withTenant = (app) =>
  app.use((request, _response, next) => tenants.run(request.headers['x-tenant'], next));

const inDriver = (enter) => ({
  configure: (app) => {
    const { driver } = withTenant(app).get(DataSource);
    const obtain = driver.obtainMasterConnection.bind(driver);
    driver.obtainMasterConnection = async () => {
      const tenant = tenants.getStore();
      const [client, release] = await obtain();
      if (!tenant) return [client, release];
      await enter(client, tenant);
      return [client, () => client.query(RESET, () => release())];
    };
  },
});

const inPoolListener = {
  configure: (app) => {
    const { master } = withTenant(app).get(DataSource).driver;
    master.on('acquire', (client) => void bySchema(client, tenants.getStore() ?? 'public'));
  },
};

(hasServer ? describe : describe.skip)('tenants (needs a PostgreSQL server)', () => {
  let database, admin: DataSource, app: TestApp;
  const contents = async () => (await admin.query(CONTENTS))[0].text;
  const as = (tenant: string) => app.as(`user of ${tenant}`).set('X-Tenant', tenant);
  const start = async (setup = {}) =>
    void (app = await startApp({ database, controllers: [Counters], ...setup }));

  async function carryOut(tenant: string) {
    const { body: plan } = await as(tenant).post('/count/plan');
    expect(plan).toMatchObject({ status: 'ready' });
    expect((await as(tenant).post(plan.links.execute)).body).toMatchObject({ mode: 'execute' });
  }

  /** Checks that a plan leaves what the direct call leaves, and gives that. */
  async function likeDirectCall() {
    await carryOut('acme');
    const executed = await contents();
    await admin.query(SCHEMA);
    await as('acme').post('/count').expect(201);
    expect(executed).toBe(await contents());
    return executed;
  }

  beforeAll(async () => {
    database = await createDatabase();
    admin = await new DataSource(database.options).initialize();
    await admin.query(`CREATE ROLE ${ROLE}`);
  });
  beforeEach(async () => {
    handler = increment;
    await admin.query(SCHEMA);
  });
  afterEach(() => app.close());
  afterAll(async () => {
    await admin.query(`DROP OWNED BY ${ROLE}; DROP ROLE ${ROLE}`);
    await admin.destroy();
    await database.close();
  });

  describe.each([
    ["a search path on middleware's runner", inMiddleware(bySchema), 'acme/acme=1'],
    ["a role and a setting on middleware's runner", inMiddleware(byPolicy), 'public/acme=1'],
    ["a function call on middleware's runner", inMiddleware(byFunction), 'public/acme=1'],
    ['a search path in obtainMasterConnection', inDriver(bySchema), 'acme/acme=1'],
    ['a role and a setting in obtainMasterConnection', inDriver(byPolicy), 'public/acme=1'],
    ['a function call in obtainMasterConnection', inDriver(byFunction), 'public/acme=1'],
    ["a search path in the pool's acquire listener", inPoolListener, 'acme/acme=1'],
  ])('with %s', (_name, setup, expected) => {
    beforeEach(() => start(setup));

    it('a plan changes what the direct call changes', async () => {
      expect(await likeDirectCall()).toBe(expected);
    });

    it("a decision's reads are checked in the tenant's rows", async () => {
      const headers = { 'Decision-Id': (await as('acme').post('/decisions')).body.decision_id };
      await as('acme')
        .get('/count')
        .set(headers)
        .expect(200, [{ n: 0 }]);
      await as('globex').post('/count').expect(201);
      expect((await as('acme').post('/count/plan').set(headers)).body.status).toBe('ready');
      await as('acme').post('/count').expect(201);
      expect((await as('acme').post('/count/plan').set(headers)).body.code).toBe('decision_aborted');
    });
  });

  it.each([
    ['middleware', inMiddleware(bySchema)],
    ['the driver', inDriver(bySchema)],
  ])(
    'more plans at once than the pool has connections keep to the tenants that %s set',
    async (_name, setup) => {
      await start(setup);
      let id = 10;
      handler = (db, _dataSource, { headers }) =>
        db.query('INSERT INTO t VALUES ($1, $2, 1)', [headers['x-id'], headers['x-tenant']]);
      await Promise.all(
        Array.from({ length: 30 }, async (_, at) => {
          const client = as(at % 2 ? 'acme' : 'globex').set('X-Id', String(id++));
          await client.post((await client.post('/count/plan').expect(200)).body.links.execute).expect(200);
        }),
      );
      expect(await contents()).toBe('acme/acme=1 '.repeat(15) + 'globex/globex=1 '.repeat(15).trim());
    },
  );

  it("a statement beside middleware's runner does not get its settings", async () => {
    await start(inMiddleware(bySchema));
    handler = async (runner, dataSource) => {
      await runner.query('UPDATE t SET n = 1');
      await dataSource.query('UPDATE t SET n = 2 WHERE id = 2');
      await runner.query('UPDATE t SET n = n + 2');
    };
    expect(await likeDirectCall()).toBe('acme/acme=3 public/globex=2');
  });

  it('a plan that is executed under another tenant commits nothing', async () => {
    await start(inMiddleware(bySchema));
    const { body: plan } = await as('acme').post('/count/plan');
    await as('acme').post(plan.links.execute).set('X-Tenant', 'globex').expect(409);
    expect(await contents()).toBeNull();
  });

  it.each([
    ['SET', bySchema, 'acme/acme=1'],
    [
      'set_config',
      (db, tenant) => db.query(`SELECT set_config('search_path', $1, false)`, [tenant]),
      'acme/acme=1',
    ],
    ['SET ROLE', byPolicy, 'public/acme=1'],
  ])(
    '%s in the handler lasts to the end of the run, and never reaches the pool',
    async (_name, enter, expected) => {
      await start({ orm: { poolSize: 1 } });
      handler = (db) => enter(db, 'acme').then(() => db.transaction(increment));
      await carryOut('acme');
      expect(await contents()).toBe(expected);
      expect(
        await app.dataSource.query(
          `SELECT current_setting('search_path') AS path, current_setting('role') AS role`,
        ),
      ).toEqual([{ path: '"$user", public', role: 'none' }]);
    },
  );

  it.each(['RESET ALL', 'DISCARD ALL'])('%s undoes a SET, and leaves a preview read-only', async (sql) => {
    await start();
    handler = async (db) => {
      await bySchema(db, 'acme');
      await db.query(sql);
      await increment(db);
    };
    await as('acme').post('/count/plan').expect(200);
    expect(await contents()).toBeNull();
    expect(await likeDirectCall()).toBe('public/acme=1 public/globex=1');
  });

  it('a SET ends with a transaction that is rolled back', async () => {
    await start();
    handler = async (db) => {
      await db
        .transaction((manager) => bySchema(manager, 'acme').then(() => Promise.reject(new Error())))
        .catch(() => {});
      await increment(db);
    };
    expect(await likeDirectCall()).toBe('public/acme=1 public/globex=1');
  });

  it.each([
    ['SET', bySchema, 'acme/acme=1'],
    ['SET LOCAL', (db, tenant) => db.query(`SET LOCAL search_path = ${tenant}`), 'acme/acme=1'],
    ['a role and a function', byFunction, 'public/acme=1'],
  ])("what the module's prepare does with %s holds for the whole run", async (_name, enter, expected) => {
    await start({ options: { prepare: (manager, { headers }) => enter(manager, headers['x-tenant']) } });
    handler = (db) => Promise.all([db.transaction(increment), db.query('TABLE t')]);
    await carryOut('acme');
    expect(await contents()).toBe(expected);
  });

  it.each([
    ['a setting that changes how values are written', 'SET DateStyle = German', 'datestyle'],
    ['a temporary table', 'CREATE TEMP TABLE t (n int)', 'temporary tables'],
    ['another session user', `SET SESSION AUTHORIZATION ${ROLE}`, 'session_authorization'],
  ])("%s on middleware's runner blocks the plan", async (_name, sql, named) => {
    await start(inMiddleware((runner) => runner.query(sql)));
    const { body } = await as('acme').post('/count/plan').expect(200);
    expect(body.validation).toMatchObject([
      { code: 'unsupported_statement', message: expect.stringContaining(named) },
    ]);
  });

  it('a pool that middleware fills gives an error, and no wait without end', async () => {
    await start({ ...inMiddleware(bySchema), orm: { poolSize: 1 } });
    await as('acme').post('/count/plan').expect(500);
    await as('acme').post('/count').expect(201);
  });

  it('many requests of a decision at once leave the pool enough connections', async () => {
    await start({ ...inMiddleware(bySchema), orm: { poolSize: 4 } });
    const many = (send) => Promise.all(Array.from({ length: 12 }, () => send().timeout(10_000).expect(200)));
    const [{ body }] = await many(() => as('acme').post('/decisions'));
    await many(() => as('acme').get('/count').set('Decision-Id', body.decision_id));
    expect((await as('acme').get(`/decisions/${body.decision_id}`)).body.read_count).toBe(12);
  });

  it.each([
    ['the statement', 'a', `SELECT current_setting('hidden.a', true)`],
    ['a view', 'b', 'TABLE shown'],
    ['a function', 'c', 'SELECT shown()'],
  ])('a setting is taken on whose name only %s spells out', async (_name, part, query) => {
    await admin.query(`
      CREATE VIEW shown AS SELECT current_setting('hidden.b', true);
      CREATE FUNCTION shown() RETURNS text STABLE RETURN current_setting('hidden.c', true);
      CREATE PROCEDURE hide(part text) LANGUAGE plpgsql AS $$ BEGIN EXECUTE format('SET hidden.%s TO eu', part); END $$`);
    await start(inMiddleware((runner) => runner.query(`CALL hide('${part}')`)));
    handler = (db) => db.query(`INSERT INTO t VALUES (3, (${query}), 1)`);
    await carryOut('acme');
    expect(await contents()).toBe('public/eu=1');
  });

  it("a source's write through a second data source on the same database is planned, and made once", async () => {
    await start();
    const second = await new DataSource(database.options).initialize();
    inSource = () => second.query('UPDATE acme.t SET n = n + 1');
    handler = () => app.app.get(Counters).inSource();
    expect(await likeDirectCall().finally(() => second.destroy())).toBe('acme/acme=1');
  });

  it('a second data source on the same database joins the run, with its own search path', async () => {
    await start();
    const second = await new DataSource({
      ...database.options,
      extra: { options: '-c search_path=acme' },
    }).initialize();
    handler = async (db) => {
      await second.transaction(increment);
      const [{ n }] = await db.query('SELECT n FROM acme.t');
      await db.query('UPDATE t SET n = $1 WHERE id = 2', [n + 1]);
    };
    await as('acme').post('/count/plan').expect(200);
    expect(await contents()).toBeNull();
    expect(await likeDirectCall().finally(() => second.destroy())).toBe('acme/acme=1 public/globex=2');
  });
});
