import { once } from 'node:events';
import { createServer } from 'node:http';
import { Controller, Get, Inject, UseGuards } from '@nestjs/common';
import { DataSource } from 'typeorm';
import { NameGuard } from '../support/app.js';
import { startLab, type Lab } from '../support/lab.js';

let calls = 0;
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
    await this.dataSource.query('WITH seen AS (UPDATE t SET n = n + 1 RETURNING n) TABLE seen');
    return this.dataSource.query('SELECT n FROM t');
  }
}

let lab: Lab;
let decision: string;
beforeAll(async () => {
  await once(service.listen(0, '127.0.0.1'), 'listening');
  lab = await startLab({ controllers: [Reports] });
});
beforeEach(async () => {
  await lab.reset('CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)');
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

it('a GET whose reads cannot be recorded is refused, and writes nothing', async () => {
  const { body } = await lab.http.get('/unpredictable').set('Decision-Id', decision).expect(422);
  expect(body.code).toBe('unrecorded_read');
  expect(await lab.dataSource.query('SELECT n FROM t')).toEqual([{ n: 0 }]);
});
