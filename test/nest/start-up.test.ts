import { Controller, Get, Module, Post, Sse, UseGuards } from '@nestjs/common';
import { EventPattern, MessagePattern } from '@nestjs/microservices';
import { Test } from '@nestjs/testing';
import { Plannable, PlannableModule } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { NameGuard, SECRET, startApp } from '../support/app.js';
import { createDatabase } from '../support/database.js';

let database;
beforeAll(async () => (database = await createDatabase()));
afterAll(() => database.close());

const start = async (setup) => (await startApp({ database, ...setup })).close();

/** A controller whose methods `m0`, `m1`, ... have these decorators. */
function routes(...methods: MethodDecorator[][]) {
  @Controller()
  class Routes {}
  for (const [at, decorators] of methods.entries()) {
    const method = Reflect.decorate(decorators, Routes.prototype, `m${at}`, { value() {}, writable: true });
    Object.defineProperty(Routes.prototype, `m${at}`, method);
  }
  return { controllers: [Routes] };
}

it.each([
  ['a missing secret', { options: { secret: undefined } }, /secret is missing.*openssl rand/],
  ['a short secret', { options: { secret: 'short' } }, /too short.*32 characters/],
  ['a missing older secret', { options: { secret: [SECRET, undefined] } }, /secret\[1\] is missing/],
  ['no caller', { options: { caller: undefined } }, /Add caller:/],
  ['a misspelt option', { options: { guard: [] } }, /no option "guard".*guards/],
  ['guards that are no list', { options: { guards: class Guard {} } }, /guards must be an array/],
  [
    'a guard lost to an import cycle',
    { options: { guards: [undefined] } },
    /guards\[0\] is undefined.*circular import/,
  ],
  ['a show that is no list', { options: { show: 'note' } }, /PlannableModule's show must be an array/],
  [
    'a shared entity that is none',
    { options: { show: [NameGuard] } },
    /PlannableModule.*NameGuard is not an entity/,
  ],
  [
    'a shared column without its entity',
    { options: { volatile: ['slug'] } },
    /PlannableModule.*"slug" names no column/,
  ],
  [
    "an operation's volatile that is no list",
    routes([Post(), Plannable({ volatile: 'A.b' as never })]),
    /Routes.m0: volatile must be an array/,
  ],
  ['a limit of zero', { options: { limits: { rows: 0 } } }, /limits.rows must be a whole number/],
  ['a stored credential', { options: { replayHeaders: ['Cookie'] } }, /Remove "Cookie"/],
  ['an unknown data source', { options: { dataSource: 'other' } }, /no data source named "other"/],
  [
    'a duplicate operation name',
    routes([Post('a'), Plannable({ operation: 'x' })], [Post('b'), Plannable({ operation: 'x' })]),
    /"x": both Routes.m0 and Routes.m1.*unique/,
  ],
  ['a ttl that is no number', routes([Post(), Plannable({ ttl: '5m' as never })]), /Routes.m0: ttl must be/],
  ['a ttl beyond any date', routes([Post(), Plannable({ ttl: 4e15 })]), /Routes.m0: ttl must be/],
  [
    'a summary that is no function',
    routes([Post(), Plannable({ summary: 'x' as never })]),
    /summary must be a function/,
  ],
  [
    'a route where the plan route would be',
    routes([Post('teams/:id'), Plannable()], [Post('teams/:team/plan')]),
    /Routes.m1\) collides with the plan route of Routes.m0. Rename/,
  ],
  ['a route where a plan endpoint is', routes([Get('plans/:id')]), /collides.*basePath/],
  ['a wildcard route', routes([Post('files/*path'), Plannable()]), /wildcard.*named parameters/],
  ['a message handler', routes([MessagePattern('pay'), Plannable()]), /message handler.*provider's method/],
  [
    'a guarded method that is no route',
    routes([UseGuards(NameGuard), Plannable()]),
    /guards.*Planner would skip/,
  ],
  [
    'a route with rules that is also an event handler',
    routes([Post(), EventPattern('paid'), Plannable({ direct: false })]),
    /also a message handler.*method of its own/,
  ],
  [
    'a method that is both authorized and open to direct calls',
    routes([Plannable({ authorize: () => true, direct: true })]),
    /no caller to authorize.*Remove direct: true/,
  ],
  [
    'an anonymous that is no boolean',
    routes([Post(), Plannable({ anonymous: 'false' as never })]),
    /true or false/,
  ],
  [
    'an anonymous method that is no route',
    routes([Plannable({ anonymous: true })]),
    /anonymous is for a public route/,
  ],
  ['a streaming route', routes([Sse('events'), Plannable()]), /streams.*Remove @Plannable/],
])('refuses to start with %s, and says what to do', async (_name, setup, message) => {
  await expect(start(setup)).rejects.toThrow(message);
});

it.each([
  ['a /plan route of another verb', routes([Post('teams/:id'), Plannable()], [Get('teams/:id/plan')])],
  ['plans of its own, given a basePath', { ...routes([Get('plans/:id')]), options: { basePath: '/agent/' } }],
  ...['a/:id?', 'a/:id(^\\d*$)', 'a::batch', 'c++'].map((path): [string, object] => [
    `the Fastify route ${path}`,
    { ...routes([Post(path), Plannable()]), platform: 'fastify' },
  ]),
])('starts with %s', async (_name, setup) => {
  await expect(start(setup)).resolves.toBeUndefined();
});

it('refuses a factory that returns no options', async () => {
  const imports = [PlannableModule.forRootAsync({ useFactory: () => undefined as never })];
  await expect(Test.createTestingModule({ imports }).compile()).rejects.toThrow(/needs options.*secret/);
});

it('takes its options from a class', async () => {
  class Settings {
    createPlannableOptions() {
      return { secret: 'too short', caller: () => 1 };
    }
  }
  const imports = [PlannableModule.forRootAsync({ useClass: Settings })];
  await expect(Test.createTestingModule({ imports }).compile()).rejects.toThrow(/secret.*32/);
});

it('refuses another driver, and names the one to use', async () => {
  @Module({ providers: [{ provide: DataSource, useValue: { options: { type: 'mysql' } } }] })
  class MysqlModule {}
  const imports = [MysqlModule, PlannableModule.forRoot({ secret: SECRET, caller: () => 1 })];
  const module = await Test.createTestingModule({ imports }).compile();
  await expect(module.init()).rejects.toThrow(/"mysql" driver.*type: 'postgres'/);
});
