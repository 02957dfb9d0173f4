import { once } from 'node:events';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { promisify } from 'node:util';
import { Controller, ForbiddenException, Get, Inject, Res, StreamableFile, UseGuards } from '@nestjs/common';
import { Effect, Plannable } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { NameGuard } from '../../support/app.js';
import { startScriptedApp, type Lab } from '../../support/scripted-app.js';

let calls = 0;
let pause: Promise<void>;
const service = createServer((_request, response) => response.end(String(++calls)));

@Controller()
@UseGuards(NameGuard)
class Reports {
  constructor(@Inject(DataSource) private readonly dataSource: DataSource) {}

  @Get('fetching')
  async fetching() {
    await (await fetch(`http://127.0.0.1:${service.address().port}`)).text();
    return this.dataSource.query('SELECT n FROM t');
  }

  @Get('unpredictable')
  async unpredictable() {
    await this.dataSource.query('DO $$ BEGIN UPDATE t SET n = n + 1; END $$');
    return this.dataSource.query('SELECT n FROM t');
  }

  @Get('streamed')
  streamed() {
    const rows = () => this.dataSource.query('SELECT n FROM t');
    const lines = async function* () {
      yield JSON.stringify(await rows());
    };
    return new StreamableFile(Readable.from(lines()), { type: 'application/json' });
  }

  @Get('callback')
  async callback() {
    const runner = this.dataSource.createQueryRunner();
    const client = await runner.connect();
    const query = promisify((...args) => void client.query(...args));
    await query('RESET ALL');
    return (await query('SELECT n FROM t WHERE id = $1', [1]).finally(() => runner.release())).rows;
  }

  @Get('hidden')
  async hidden() {
    return (await this.dataSource.query('SELECT 1; SELECT n FROM t')) ?? 'done';
  }

  @Get('secret')
  @Plannable({ authorize: (caller) => caller === 'boss' })
  secret() {
    return this.dataSource.query('SELECT n FROM t');
  }

  @Get('planned')
  @Plannable({ direct: false })
  planned() {
    return this.dataSource.query('SELECT n FROM t');
  }

  @Get('guessing')
  async guessing() {
    await this.dataSource.query('UPDATE t SET n = n + 1');
    await this.alert();
    calls++;
    throw new ForbiddenException();
  }

  @Effect() async alert(): Promise<void> {
    calls += 10;
  }

  @Get('locking')
  async locking(@Res() response) {
    const rows = await this.dataSource.transaction((manager) => manager.query('SELECT n FROM t FOR UPDATE'));
    response.write(JSON.stringify(rows));
    await pause;
    response.end();
  }
}

let lab: Lab;
let decision: string;
beforeAll(async () => {
  await once(service.listen(0, '127.0.0.1'), 'listening');
  lab = await startScriptedApp({ controllers: [Reports] });
});
beforeEach(async () => {
  await lab.reset('CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)');
  calls = 0;
  decision = (await lab.http.post('/decisions')).body.decision_id;
});
afterAll(async () => {
  service.close().closeAllConnections();
  await lab.close();
});

it('a GET calls another service once, and what it reads afterwards joins the decision', async () => {
  await lab.http
    .get('/fetching')
    .set('Decision-Id', decision)
    .expect(200, [{ n: 0 }]);
  expect([calls, (await lab.http.get(`/decisions/${decision}`)).body.read_count]).toEqual([1, 1]);
});

const read = (path: string) => lab.http.get(path).set('Decision-Id', decision);
const preview = async () => {
  lab.use(() => {});
  return (await lab.http.post('/run/plan').set('Decision-Id', decision)).body;
};

it('a GET that no preview could run is served for real, and its reads are recorded', async () => {
  await read('/unpredictable').expect(200, [{ n: 1 }]);
  expect((await preview()).status).toBe('ready');
  await lab.dataSource.query('UPDATE t SET n = 5');
  expect((await preview()).code).toBe('decision_aborted');
});

it.each(['/streamed', '/callback'])(
  'what GET %s reads joins the decision',
  async (path) => {
    await read(path).expect(200, [{ n: 0 }]);
    await lab.dataSource.query('UPDATE t SET n = 5');
    expect((await preview()).code).toBe('decision_aborted');
  },
  10_000,
);

it('a GET whose reads cannot be recorded is served, and aborts the decision', async () => {
  await read('/hidden').expect(200);
  expect(await preview()).toMatchObject({
    code: 'decision_aborted',
    detail: expect.stringContaining('could not be recorded'),
  });
});

it.each([
  ['authorize', '/secret', 403],
  ['direct', '/planned', 428],
])('the header is no way round %s', async (_option, path, status) => {
  await read(path).expect(status);
  expect((await lab.http.get(`/decisions/${decision}`)).body.read_count).toBe(0);
});

it('a GET that counts an attempt and refuses does all of that once', async () => {
  await read('/guessing').expect(403);
  expect([calls, await lab.dataSource.query('SELECT n FROM t')]).toEqual([11, [{ n: 1 }]]);
});

it('a read has joined the decision by the first byte of the answer, and no connection is held meanwhile', async () => {
  let resume;
  pause = new Promise((resolve) => (resume = resolve));
  const answer = await fetch(`${lab.url}/locking`, {
    headers: { authorization: 'Bearer ada', 'decision-id': decision },
  });
  const { idleCount, totalCount } = lab.dataSource.driver.master;
  expect([(await lab.http.get(`/decisions/${decision}`)).body.read_count, idleCount]).toEqual([
    1,
    totalCount,
  ]);
  resume();
  expect([await answer.json(), (await preview()).status]).toEqual([[{ n: 0 }], 'ready']);
});
