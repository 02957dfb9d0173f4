import {
  Body,
  Controller,
  Delete,
  Inject,
  Param,
  ParseIntPipe,
  Post,
  Query,
  UseGuards,
  ValidationPipe,
} from '@nestjs/common';
import { IsIn } from 'class-validator';
import { Plannable, when } from 'nestjs-plannable';
import { PlannableMcpModule } from 'nestjs-plannable/mcp';
import request from 'supertest';
import { Column, DataSource, Entity, PrimaryGeneratedColumn } from 'typeorm';
import { NameGuard, startApp, type TestApp } from '../support/app.js';
import { connect, type Agent } from './connect.js';

@Entity()
class Member {
  @PrimaryGeneratedColumn() id: number;
  @Column('int') team: number;
  @Column('text') name: string;
  @Column('text') kind: string;
}

class Filter {
  @IsIn(['contractor', 'employee']) kind: string;
}

const adminGuard = { canActivate: (context) => context.switchToHttp().getRequest().user.id !== 'guest' };
const reached: string[] = [];

@Controller('teams')
@UseGuards(NameGuard, adminGuard)
class TeamsController {
  constructor(@Inject(DataSource) private readonly dataSource: DataSource) {}

  @Delete(':team/members')
  @Plannable({ operation: 'remove_members', show: [Member], approval: when.moreRowsThan(10) })
  async remove(@Param('team', ParseIntPipe) team: number, @Body() { kind }: Filter) {
    return { removed: (await this.dataSource.manager.delete(Member, { team, kind })).affected };
  }

  @Post('reset')
  @Plannable({ operation: 'reset' })
  reset() {
    reached.push('reset');
  }

  @Post(':name')
  @Plannable({ operation: 'echo' })
  echo(@Param('name') name: string, @Query() query: object) {
    reached.push('echo');
    return { name, query };
  }
}

describe.each([
  ['express', 'legacy'],
  ['fastify', 'auto'],
] as const)('on %s, with a client in %s mode', (platform, mode) => {
  let app: TestApp;
  let ada: Agent;
  let guest: Agent;
  const contractors = { params: { team: 1 }, body: { kind: 'contractor' } };
  const remaining = () => app.dataSource.manager.count(Member);

  beforeAll(async () => {
    app = await startApp({
      platform,
      entities: [Member],
      controllers: [TeamsController],
      imports: [PlannableMcpModule.forRoot({ allowedOrigins: ['https://console.example.com/'] })],
      options: { canApprove: ({ user }) => user.id === 'boss' },
      configure: (nest) => nest.setGlobalPrefix('api').useGlobalPipes(new ValidationPipe()),
    });
    ada = await connect(`${app.url}/api/mcp`, 'ada', mode);
    guest = await connect(`${app.url}/api/mcp`, 'guest', mode);
  });
  afterAll(async () => {
    await Promise.all([ada?.client.close(), guest?.client.close()]);
    await app.close();
  });
  beforeEach(async () => {
    reached.length = 0;
    await app.dataSource.query('DELETE FROM member');
    await app.dataSource.query(`
      INSERT INTO member (id, team, name, kind)
      SELECT n, 1, 'Secret ' || n, CASE WHEN n <= 57 THEN 'contractor' ELSE 'employee' END FROM generate_series(1, 60) n`);
  });

  it('lists a read-only tool for each operation, one destructive tool, and none that approves', async () => {
    const { tools } = await ada.client.listTools();
    expect(Object.fromEntries(tools.map(({ name, annotations }) => [name, annotations]))).toEqual({
      plan_remove_members: { readOnlyHint: true },
      plan_reset: { readOnlyHint: true },
      plan_echo: { readOnlyHint: true },
      execute_plan: { readOnlyHint: false, destructiveHint: true, idempotentHint: true },
      get_plan: { readOnlyHint: true },
      page_plan: { readOnlyHint: true },
    });
  });

  it('an agent repairs a blocked call, is held for approval, and executes once another user approves', async () => {
    const { tools } = await ada.client.listTools();
    const schema = tools.find(({ name }) => name === 'plan_remove_members').inputSchema;
    const input = { params: { team: 1 }, body: { kind: 'temp' } };
    const blocked = await ada.call('plan_remove_members', input);
    expect(blocked.data).toMatchObject({
      status: 'blocked',
      validation: [{ code: 'bad_request', path: '/kind' }],
    });
    expect(blocked.text).toContain('bad_request at /kind');

    const field = blocked.data.validation[0].path.slice(1);
    input.body[field] = schema.properties.body['properties'][field].enum[0];
    const { data: plan, text } = await ada.call('plan_remove_members', input);
    const id = { plan_id: plan.plan_id };
    expect(plan).toMatchObject({ status: 'awaiting_approval', changes: [{ count: 57 }] });
    expect(text).toContain(`must approve this plan, at /api/plans/${plan.plan_id}.`);
    expect(text).toContain('It changes 57 rows');
    expect(await ada.call('execute_plan', id)).toMatchObject({
      isError: true,
      data: { code: 'approval_required' },
    });
    expect(await remaining()).toBe(60);

    await app.as('boss').post(`${plan.links.self}/approve`).expect(200);
    expect((await ada.call('get_plan', id)).data.status).toBe('ready');
    const done = await ada.call('execute_plan', id);
    expect(done.data).toMatchObject({ replayed: false, result: { body: { removed: 57 } } });
    expect(done.text).toContain('Result 200: {"removed":57}');
    expect((await ada.call('execute_plan', id)).data.replayed).toBe(true);
    expect(await remaining()).toBe(3);
  });

  it('an approver cannot approve through a plan id', async () => {
    const { plan_id } = (await ada.call('plan_remove_members', contractors)).data;
    const boss = await connect(`${app.url}/api/mcp`, 'boss', mode);
    for (const suffix of ['/approve?', '/approve#', '%2Fapprove%3F'])
      expect((await boss.call('execute_plan', { plan_id: plan_id + suffix })).data.code).toBe(
        'plan_not_found',
      );
    await boss.client.close();
    expect((await ada.call('get_plan', { plan_id })).data.status).toBe('awaiting_approval');
  });

  it('a caller without the role learns nothing of the data', async () => {
    const denied = await guest.call('plan_remove_members', contractors);
    expect(denied).toEqual({
      isError: true,
      data: { status: 403, code: 'forbidden', detail: 'Forbidden resource', repair: null },
      text: 'Refused (403) forbidden: Forbidden resource',
    });
    expect(await guest.call('plan_remove_members', { params: { team: 404 }, body: {} })).toEqual(denied);

    const { plan_id } = (await ada.call('plan_remove_members', contractors)).data;
    for (const [tool, rest] of [
      ['get_plan'],
      ['execute_plan'],
      ['page_plan', { list: 'changes' }],
    ] as const) {
      const answer = await guest.call(tool, { plan_id, ...rest });
      expect(answer.data.code).toBe('plan_not_found');
      expect(answer).toEqual(await guest.call(tool, { plan_id: 'plan_none', ...rest }));
    }
  });

  it('pages through every row once, and through the manifest', async () => {
    const { plan_id, changes } = (await ada.call('plan_remove_members', contractors)).data;
    const pages = [changes[0]];
    while (pages.at(-1).next) {
      const { data, text } = await ada.call('page_plan', {
        plan_id,
        list: 'changes',
        cursor: pages.at(-1).next,
      });
      for (const row of data.rows) expect(text).toContain(`"${row.before.name}"`);
      pages.push(data);
    }
    expect(pages.map(({ rows }) => rows.length)).toEqual([20, 20, 17]);
    expect(new Set(pages.flatMap(({ rows }) => rows.map(({ key }) => key.id))).size).toBe(57);
    expect((await ada.call('page_plan', { plan_id, list: 'changes' })).text).toContain(changes[0].next);
    expect((await ada.call('page_plan', { plan_id, list: 'effects' })).data.effects).toEqual([]);
    expect((await ada.call('page_plan', { plan_id, list: 'manifest' })).data.isolation).toBe('serializable');
  });

  it.each(['../reset', '1/members', 'a?b=c#d', '%2e%2e', 'a\\b;c', 'é 😀\r\n', 'plan'])(
    'the path parameter %j arrives as that text',
    async (name) => {
      const query = { note: 'a&b=c', tag: ['x', 'y'] };
      const { plan_id } = (await ada.call('plan_echo', { params: { name }, query })).data;
      expect((await ada.call('execute_plan', { plan_id })).data.result.body).toEqual({ name, query });
      expect(reached).toEqual(['echo', 'echo']);
    },
  );

  it.each([
    ...['..', '.', '', 'reset', 'RESET', '\ud800', 2 ** 60, ['a'], undefined].map(
      (name) => ['plan_echo', { params: { name } }, '/params/name'] as const,
    ),
    ['plan_echo', { params: 'a' }, '/params'],
    ['plan_remove_members', { params: { team: 1 }, kind: 'contractor' }, '/kind'],
    ['plan_remove_members', { params: { team: 1, kind: 'contractor' } }, '/params/kind'],
    ['execute_plan', { plan_id: 'a', body: {} }, '/body'],
    ['page_plan', { plan_id: 'a', list: 'approve' }, '/list'],
    ['page_plan', { plan_id: 'a', list: 'changes', limit: 0 }, '/limit'],
    [
      'page_plan',
      { plan_id: 'a', list: 'changes', cursor: '/plans/a/effects?cursor=planned.0.20' },
      '/cursor',
    ],
  ])('%s refuses %j, and reaches no route', async (tool, input, path) => {
    expect(await ada.call(tool, input)).toMatchObject({
      isError: true,
      data: { code: 'invalid_arguments', path },
    });
    expect(reached).toEqual([]);
  });

  it('needs credentials, and takes an Origin only from its list', async () => {
    const list = (agent) =>
      agent
        .post('/api/mcp')
        .accept('application/json, text/event-stream')
        .send({ jsonrpc: '2.0', id: 1, method: 'tools/list' });
    await list(request(app.url)).expect(401);
    for (const origin of ['https://other.example.com', 'http://console.example.com', 'null', app.url])
      expect((await list(app.http).set('Origin', origin).expect(403)).body.code).toBe('cross_site_request');
    await list(app.http)
      .set('Origin', 'https://console.example.com')
      .expect(200)
      .expect('cache-control', /no-store/);
  });
});
