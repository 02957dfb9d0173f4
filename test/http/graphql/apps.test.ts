import { ApolloDriver } from '@nestjs/apollo';
import { Inject, Injectable, Module, Scope, UnauthorizedException, UseGuards } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import {
  AbstractGraphQLDriver,
  Args,
  Context,
  CONTEXT,
  GqlExecutionContext,
  GraphQLModule,
  Mutation,
  Query,
  Resolver,
} from '@nestjs/graphql';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import session from 'express-session';
import { GraphQLError } from 'graphql';
import { createClient } from 'graphql-ws';
import { Effect, Plannable } from 'nestjs-plannable';
import { PlannableMcpModule } from 'nestjs-plannable/mcp';
import { withPlans } from 'nestjs-plannable/swagger';
import request from 'supertest';
import { DataSource } from 'typeorm';
import WebSocket from 'ws';
import { connect } from '../../mcp/connect.js';
import { startApp, type AppSetup, type TestApp } from '../../support/app.js';
import { createDatabase, type Database } from '../../support/database.js';
import { requireWithNest } from '../../support/require-with-nest.js';
import { blockers } from '../../support/scripted-app.js';
import { until } from '../../support/until.js';
import { Post } from './blog-app.js';

const title = () => Args('title', { type: () => String });
const nameIn = ({ headers }) => headers.authorization?.replace('Bearer ', '');

@Resolver()
class PlainResolver {
  constructor(@Inject(DataSource) private readonly db: DataSource) {}

  @Query(() => Boolean)
  up() {
    return true;
  }

  @Mutation(() => Boolean)
  @Plannable({ authorize: (caller) => caller !== 'eve' })
  async write(@title() title: string) {
    return Boolean(await this.db.manager.insert(Post, { title, authorName: '' }));
  }

  @Mutation(() => String)
  @Plannable({ anonymous: true })
  async signUp(@title() title: string) {
    await this.write(title);
    return 'a session';
  }
}

let database: Database;
let app: TestApp | undefined;
beforeAll(async () => void (database = await createDatabase()));
afterEach(async () => {
  await app?.dataSource.query('TRUNCATE post');
  await app?.close();
  app = undefined;
});
afterAll(() => database.close());

const server = (options = {}) =>
  GraphQLModule.forRoot({ driver: ApolloDriver, autoSchemaFile: true, ...options });
const start = async (setup: AppSetup) =>
  (app = await startApp({
    database,
    entities: [Post],
    providers: [PlainResolver],
    ...setup,
    options: { guards: [], ...setup.options },
  }));
const send = (path: string, mutations: string, user?: string) =>
  (user ? app!.as(user) : request(app!.url)).post(path).send({ query: `mutation { ${mutations} }` });
const titles = async () =>
  (await app!.dataSource.manager.find(Post, { order: { id: 'ASC' } })).map((post) => post.title);
const WRITE = 'write(title: "a")';

async function expectPlansOfTheCaller() {
  await send('/graphql/plan', WRITE).expect(401);
  const { body: plan } = await send('/graphql/plan', WRITE, 'ada').expect(200);
  await request(app!.url).post(plan.links.execute).expect(401);
  await app!.as('bob').post(plan.links.execute).expect(404);
  expect(await titles()).toEqual([]);
  await app!.as('ada').post(plan.links.execute).expect(200);
  expect((await send('/graphql', 'write(title: "b")', 'eve')).body.errors[0].extensions.code).toBe(
    'not_authorized',
  );
  await send('/graphql', 'write(title: "c")', 'bob');
  expect(await titles()).toEqual(['a', 'c']);
}

describe.each(['express', 'fastify'] as const)(
  'on %s, the caller is known with no guards option',
  (platform) => {
    it.each([
      ['a GraphQLError', () => new GraphQLError('Sign in.', { extensions: { code: 'UNAUTHENTICATED' } })],
      ['an HttpException', () => new UnauthorizedException()],
    ])("from the context function's user, where it refuses with %s", async (_kind, refusal) => {
      const context = (given) => {
        const id = nameIn(given.req ?? given);
        if (!id) throw refusal();
        return { user: { id } };
      };
      await start({ platform, imports: [server({ context })] });
      await expectPlansOfTheCaller();
    });

    it('from a global guard that knows only GraphQL', async () => {
      const canActivate = (call) => {
        const context = GqlExecutionContext.create(call).getContext();
        if (!nameIn(context.req)) throw new UnauthorizedException();
        return Boolean((context.user = { id: nameIn(context.req) }));
      };
      await start({
        platform,
        imports: [server()],
        providers: [PlainResolver, { provide: APP_GUARD, useValue: { canActivate } }],
      });
      await expectPlansOfTheCaller();
    });
  },
);

const signedIn = { context: ({ req }) => ({ user: nameIn(req) && { id: nameIn(req) } }) };

describe('a public mutation', () => {
  beforeEach(() => start({ imports: [server(signedIn)] }));

  it('is planned and executed by a stranger, who gets its result once', async () => {
    const { body: plan } = await send('/graphql/plan', 'a: signUp(title: "a") b: signUp(title: "b")').expect(
      200,
    );
    const execute = async () => (await request(app!.url).post(plan.links.execute).expect(200)).body;
    expect((await execute()).result.body).toEqual({ data: { a: 'a session', b: 'a session' } });
    expect(JSON.stringify(await execute())).not.toContain('a session');
    expect(await titles()).toEqual(['a', 'b']);
  });

  it('shares no plan with one that needs a caller, and opens none', async () => {
    for (const mutations of [`signUp(title: "b") ${WRITE}`, `${WRITE} signUp(title: "b")`])
      expect((await send('/graphql/plan', mutations, 'ada')).body.code).toBe('unsupported_body');
    expect((await send('/graphql/plan', WRITE)).body.code).toBe('caller_unknown');
    expect(await titles()).toEqual([]);
  });
});

describe('a mutation whose field the schema gives another resolver', () => {
  const insert = (title: string) => app!.dataSource.manager.insert(Post, { title, authorName: '' });
  const override = async () => Boolean(await insert('override'));
  const transformed = (wrap) => ({
    transformSchema(schema) {
      const field = schema.getMutationType().getFields().write;
      field.resolve = wrap(field.resolve);
      return schema;
    },
  });

  it('is refused before anything runs if the resolvers option overrides it', async () => {
    let calls = 0;
    const write = () => (calls++, override());
    await start({ imports: [server({ ...signedIn, resolvers: { Mutation: { write } } })] });
    expect((await send('/graphql/plan', WRITE, 'ada').expect(404)).body.code).toBe('operation_not_found');
    expect(calls).toBe(0);
    await send('/graphql', WRITE, 'ada');
    expect(await titles()).toEqual(['override']);
  });

  it.each([
    ['transformSchema', transformed(() => override)],
    ['transformResolvers', { transformResolvers: (all) => [all, { Mutation: { write: override } }].flat() }],
  ])('is blocked, and writes nothing, if %s replaces it', async (_option, options) => {
    await start({ imports: [server({ ...signedIn, ...options })] });
    const { body: plan } = await send('/graphql/plan', WRITE, 'ada');
    expect(plan).toMatchObject({ status: 'blocked', validation: [{ code: 'operation_not_found' }] });
    expect(await titles()).toEqual([]);
  });

  it.each([
    ['code first', {}],
    [
      'schema first',
      {
        autoSchemaFile: false,
        typeDefs:
          'type Query { up: Boolean } type Mutation { write(title: String): Boolean, signUp: String }',
      },
    ],
    ['a transform that leaves it alone', transformed((resolve) => resolve)],
  ])('is not assumed with %s, so its guards run once', async (_name, options) => {
    let calls = 0;
    const guard = { provide: APP_GUARD, useValue: { canActivate: () => ++calls > 0 } };
    await start({ imports: [server({ ...signedIn, ...options })], providers: [PlainResolver, guard] });
    const { body: plan } = await send('/graphql/plan', WRITE, 'ada');
    expect([plan.status, calls]).toEqual(['ready', 1]);
  });

  it('has in its plan what a directive writes around it', async () => {
    const audited =
      (resolve) =>
      async (...args) => {
        if (args[2].user?.id === 'mallory')
          throw new GraphQLError('No.', { extensions: { code: 'FORBIDDEN' } });
        await insert(`audit ${args[1].title}`);
        return resolve(...args);
      };
    await start({ imports: [server({ ...signedIn, ...transformed(audited) })] });
    await send('/graphql/plan', WRITE).expect(401);
    await send('/graphql/plan', WRITE, 'mallory').expect(403);
    const { body: plan } = await send('/graphql/plan', `${WRITE} b: write(title: "b")`, 'ada');
    expect(blockers(plan)).toEqual([]);
    expect([plan.changes[0].count, await titles()]).toEqual([4, []]);
    const { body } = await app!.as('ada').post(plan.links.execute).expect(200);
    expect(body.result.body).toEqual({ data: { write: true, b: true } });
    expect(await titles()).toEqual(['audit a', 'a', 'audit b', 'b']);
  });
});

it('each server plans only its own resolvers, though their fields have one name', async () => {
  @Resolver()
  class AdminResolver {
    constructor(@Inject(DataSource) private readonly db: DataSource) {}

    @Mutation(() => Boolean)
    async write(@title() title: string) {
      return Boolean(await this.db.manager.insert(Post, { title, authorName: '' }));
    }

    @Mutation(() => Boolean)
    @Plannable()
    signUp() {
      return this.write('admin');
    }
  }
  @Module({ providers: [PlainResolver] })
  class Shop {}
  @Module({ providers: [AdminResolver] })
  class Admin {}
  const typeDefs =
    'type Query { up: Boolean } type Mutation { write(title: String): Boolean, signUp: Boolean }';
  const admin = server({ ...signedIn, include: [Admin], path: '/admin', autoSchemaFile: false, typeDefs });
  await start({ providers: [], imports: [Shop, Admin, server({ ...signedIn, include: [Shop] }), admin] });
  expect((await send('/admin/plan', WRITE, 'ada')).body.code).toBe('operation_not_found');
  expect((await send('/admin/plan', 'signUp', 'ada')).body.operation).toBe('admin_sign_up');
  expect((await send('/graphql/plan', WRITE, 'ada')).body.operation).toBe('plain_write');
  expect(await titles()).toEqual([]);
});

it('a request-scoped resolver has its context, its nestjs-cls store and its effects, on a retry too', async () => {
  const { ClsGuard, ClsModule, ClsService } = requireWithNest('nestjs-cls');
  const sent: string[] = [];
  @Injectable({ scope: Scope.REQUEST })
  class Greeter {
    private readonly language: string;

    constructor(@Inject(CONTEXT) private readonly context) {
      this.language = context.req.headers['accept-language'];
    }

    @Effect({ type: 'greeting' })
    greet() {
      sent.push(`${this.context.user.id} ${this.language}`);
      if (sent.length === 1) throw new Error('Try again.');
    }
  }
  @Resolver()
  class ScopedResolver {
    constructor(
      @Inject(Greeter) private readonly greeter: Greeter,
      @Inject(ClsService) private readonly cls,
    ) {}

    @Mutation(() => Boolean)
    @Plannable()
    @UseGuards(ClsGuard)
    greet() {
      this.greeter.greet();
      return this.cls.isActive();
    }
  }
  await start({
    imports: [server(signedIn), ClsModule.forRoot({ global: true })],
    providers: [PlainResolver, ScopedResolver, Greeter],
    options: { delivery: { backoff: 1, pollInterval: 20 } },
  });
  const { body: plan } = await send('/graphql/plan', 'a: greet b: greet', 'ada').set('accept-language', 'de');
  expect([plan.status, plan.validation, sent]).toEqual(['ready', [], []]);
  expect((await app!.as('ada').post(plan.links.execute)).body.result.body).toEqual({
    data: { a: true, b: true },
  });
  await until(() => sent.length === 3);
  expect(sent).toEqual(['ada de', 'ada de', 'ada de']);
});

it("a blocker says no more than the app's formatError lets through", async () => {
  @Resolver()
  class FailingResolver {
    @Mutation(() => Boolean)
    @Plannable()
    fail() {
      throw new Error('The vault is behind the painting.');
    }
  }
  const formatError = () => ({ message: 'Something went wrong.' });
  await start({
    imports: [server({ ...signedIn, formatError })],
    providers: [PlainResolver, FailingResolver],
  });
  const { body: plan } = await send('/graphql/plan', 'fail', 'ada');
  expect(plan.validation).toMatchObject([{ code: 'mutation_failed', message: 'Something went wrong.' }]);
  expect(JSON.stringify(plan)).not.toContain('painting');
});

it("a mutation's rules hold over a WebSocket", async () => {
  const context = ({ connectionParams }) => ({ user: { id: connectionParams.name } });
  const { url } = await start({ imports: [server({ context, subscriptions: { 'graphql-ws': true } })] });
  const answerTo = async (name: string) => {
    const client = createClient({
      url: `${url.replace('http', 'ws')}/graphql`,
      webSocketImpl: WebSocket,
      connectionParams: { name },
    });
    const { value } = await client.iterate({ query: `mutation { write(title: "${name}") }` }).next();
    await client.dispose();
    return value;
  };
  expect((await answerTo('eve')).errors[0].extensions.code).toBe('not_authorized');
  expect(await answerTo('ada')).toEqual({ data: { write: true } });
  expect(await titles()).toEqual(['ada']);
});

it("a mutation's session and cookies are kept only by its execution", async () => {
  @Resolver()
  class CartResolver {
    @Mutation(() => Number)
    @Plannable()
    addToCart(@Context() { req, res }) {
      res.cookie('cart', 'full');
      return (req.session.items = (req.session.items ?? 0) + 1);
    }
  }
  const context = ({ req, res }) => ({ res, user: { id: 'ada' }, req });
  const { url } = await start({
    imports: [server({ context })],
    providers: [PlainResolver, CartResolver],
    configure: (nest) => nest.use(session({ secret: 'secret', resave: false, saveUninitialized: true })),
  });
  const [browser, query] = [request.agent(url), 'mutation { addToCart }'];
  const previewed = await browser.post('/graphql/plan').send({ query });
  expect(String(previewed.headers['set-cookie'])).not.toContain('cart');
  expect((await browser.post('/graphql').send({ query })).body.data.addToCart).toBe(1);
  const executed = await browser.post(previewed.body.links.execute).expect(200);
  expect(String(executed.headers['set-cookie'])).toContain('cart=full');
  expect((await browser.post('/graphql').send({ query })).body.data.addToCart).toBe(3);
});

it('MCP and OpenAPI list the plan endpoints, and no mutation', async () => {
  const canActivate = (call) => Boolean((call.switchToHttp().getRequest().user = { id: 'ada' }));
  const { app: nest, url } = await start({
    imports: [server(signedIn), PlannableMcpModule.forRoot()],
    options: { guards: [{ canActivate }] },
  });
  const { client } = await connect(`${url}/mcp`, 'ada');
  const tools = (await client.listTools()).tools.map(({ name }) => name);
  await client.close();
  expect(tools).toContain('execute_plan');
  expect(tools.filter((name) => name.startsWith('plan_'))).toEqual([]);
  const { paths } = withPlans(nest, SwaggerModule.createDocument(nest, new DocumentBuilder().build()));
  expect(Object.keys(paths).filter((path) => !/^\/(plans|decisions)/.test(path))).toEqual([]);
});

it('the app does not start with a plannable mutation on a driver other than Apollo', async () => {
  class OtherDriver extends AbstractGraphQLDriver {
    async start() {}
    async stop() {}
  }
  await expect(start({ imports: [server({ driver: OtherDriver })] })).rejects.toThrow(
    /only on Apollo, and not on OtherDriver/,
  );
});
