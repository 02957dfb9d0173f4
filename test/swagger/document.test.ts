import { All, Controller, Post, Version, VersioningType } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { Validator } from '@seriousme/openapi-schema-validator';
import { Plannable } from 'nestjs-plannable';
import * as entryPoint from 'nestjs-plannable/swagger';
import type { TestApp } from '../support/app.js';
import { ownDocument, startDocumentedApp } from './documented-app.js';

const { withPlans } = entryPoint;

const ENDPOINTS = [
  'post /plans/{planId}/execute',
  'get /plans',
  'post /plans/{planId}/approve',
  'post /plans/{planId}/reject',
  'get /plans/{planId}',
  'delete /plans/{planId}',
  'get /plans/{planId}/changes',
  'get /plans/{planId}/effects',
  'get /plans/{planId}/manifest',
  'post /decisions',
  'get /decisions/{decisionId}',
  'delete /decisions/{decisionId}',
];
const ITEMS = ['get /items', 'post /items', 'post /items/{id}/name'];
const TWINS = ['post /items/plan', 'post /items/{id}/name/plan'];

const under = (prefix: string, routes: string[]) => routes.map((route) => route.replace(' ', ` ${prefix}`));
const routesIn = ({ paths }) =>
  Object.keys(paths)
    .flatMap((path) => Object.keys(paths[path]).map((verb) => `${verb} ${path}`))
    .toSorted();
const verdictOn = (document) => new Validator().validate(JSON.parse(JSON.stringify(document)));

it('exports only withPlans', () => {
  expect(Object.keys(entryPoint)).toEqual(['withPlans']);
});

it('says what is missing in an app without the module', async () => {
  const app = (await Test.createTestingModule({}).compile()).createNestApplication();

  expect(() => withPlans(app, ownDocument(app))).toThrow(/Import PlannableModule\.forRoot\(\)/);
});

describe.each(['express', 'fastify'] as const)('with a prefix, versions and a basePath on %s', (platform) => {
  let shop: TestApp;
  let early;
  beforeAll(async () => {
    const configure = (app) => {
      app.setGlobalPrefix('api/:tenant');
      app.enableVersioning({ type: VersioningType.URI, defaultVersion: ['1', '2'] });
      early = withPlans(app, ownDocument(app));
    };
    shop = await startDocumentedApp({ platform, configure, options: { basePath: 'agent' } });
  });
  afterAll(() => shop.close());

  const expected = (prefix: string) =>
    [
      ...under(`${prefix}/v1`, [...ITEMS, ...TWINS]),
      ...under(`${prefix}/v2`, [...ITEMS, ...TWINS]),
      ...under(`${prefix}/agent`, ENDPOINTS),
    ].toSorted();

  it('lists every endpoint, and a twin of each plannable route that is documented', async () => {
    const plan = await shop.http.post('/api/acme/v2/items/plan').send({ name: 'a', copies: 1 }).expect(200);

    expect(routesIn(early)).toEqual(expected('/api/{tenant}'));
    expect(plan.body.links.execute).toBe(`/api/acme/agent/plans/${plan.body.plan_id}/execute`);
    expect(early.paths['/api/{tenant}/agent/plans/{planId}'].get.parameters).toMatchObject([
      { name: 'tenant', in: 'path', required: true },
      { name: 'planId', in: 'path', required: true },
    ]);
  });

  it('gives the same document before and after init', () => {
    expect(withPlans(shop.app, ownDocument(shop.app))).toEqual(early);
  });

  it('follows ignoreGlobalPrefix', () => {
    expect(routesIn(withPlans(shop.app, ownDocument(shop.app, { ignoreGlobalPrefix: true })))).toEqual(
      expected(''),
    );
  });

  it.each(['3.0.0', '3.1.0'])('is valid OpenAPI %s, with unique operation ids', async (openapi) => {
    const document = withPlans(shop.app, ownDocument(shop.app, { openapi }));
    const ids = Object.values(document.paths).flatMap((item) =>
      Object.values(item).map(({ operationId }) => operationId),
    );

    expect(await verdictOn(document)).toEqual({ valid: true });
    expect(new Set(ids).size).toBe(ids.length);
  });
});

describe('in a plain app', () => {
  let shop: TestApp;
  let own;
  let document;
  beforeAll(async () => {
    shop = await startDocumentedApp();
    own = ownDocument(shop.app);
    document = withPlans(shop.app, own);
  });
  afterAll(() => shop.close());

  it("keeps the library's controllers out of a document made without withPlans", () => {
    expect(routesIn(own)).toEqual(ITEMS);
  });

  it("gives a twin the route's own body, parameters, security and refusals", () => {
    const [add, rename] = [document.paths['/items/plan'].post, document.paths['/items/{id}/name/plan'].post];

    expect(add.requestBody.content['application/json'].schema).toEqual({ $ref: '#/components/schemas/Plan' });
    expect(add.parameters.map(({ name }) => name)).toEqual(['Idempotency-Key', 'Decision-Id']);
    expect(rename.parameters.map(({ name }) => name)).toEqual(['id', 'to', 'idempotency-key', 'Decision-Id']);
    expect(rename).toMatchObject({
      summary: 'Preview: Rename an item',
      tags: ['Items'],
      security: [{ bearer: [] }],
    });
    expect(Object.keys(rename.responses)).toEqual(['200', '403', 'default']);
    expect(rename.responses[403].description).toBe('Not yours');
  });

  it("leaves the app's own document, routes and schemas as they were", () => {
    expect(own).toEqual(ownDocument(shop.app));
    expect(document.paths['/items']).toEqual(own.paths['/items']);
    expect(document.components.schemas.Plan).toEqual(own.components.schemas.Plan);
  });

  it("gives the endpoints the plannable routes' security, unless told otherwise", () => {
    const told = withPlans(shop.app, own, { security: [{ cookie: [] }] });

    expect(document.paths['/decisions'].post.security).toEqual([{ bearer: [] }]);
    expect(told.paths['/decisions'].post!.security).toEqual([{ cookie: [] }]);
  });

  it('fails the validator once a schema is missing', async () => {
    const { PlannableIssue: _removed, ...schemas } = document.components.schemas;

    expect(await verdictOn({ ...document, components: { schemas } })).toMatchObject({ valid: false });
  });
});

it('follows aliases and @All, and gives no twin to a version that is not plannable', async () => {
  @Controller()
  class OddController {
    @Post(['a', 'b']) @Plannable() aliased() {}
    @All('any') @Plannable() any() {}
    @Post('c') @Version('1') @Plannable() first() {}
    @Post('c') @Version('2') second() {}
  }
  const configure = (app) => app.enableVersioning({ type: VersioningType.HEADER, header: 'X-Version' });
  const shop = await startDocumentedApp({ controllers: [OddController], configure });
  try {
    const twins = routesIn(withPlans(shop.app, ownDocument(shop.app))).filter((route) =>
      route.endsWith('/plan'),
    );
    const verbs = ['get', 'post', 'put', 'patch', 'delete', 'head', 'options'];

    expect(twins).toEqual(
      ['post /a/plan', 'post /b/plan', ...verbs.map((verb) => `${verb} /any/plan`)].toSorted(),
    );
  } finally {
    await shop.close();
  }
});
