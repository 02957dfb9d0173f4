import { Ajv } from 'ajv';
import addFormats from 'ajv-formats';
import { withPlans } from 'nestjs-plannable/swagger';
import request from 'supertest';
import type { TestApp } from '../support/app.js';
import { ownDocument, startDocumentedApp } from './documented-app.js';

let shop: TestApp;
beforeAll(async () => {
  shop = await startDocumentedApp();
});
afterAll(() => shop.close());

describe.each(['3.0.0', '3.1.0'])('under OpenAPI %s', (openapi) => {
  let document;
  const ajv = new Ajv({ strict: true, allowUnionTypes: true, keywords: ['components'] });
  addFormats.default(ajv);

  beforeAll(() => {
    // The published schemas allow for fields that a later release adds. Here, a field that they lack is a fault.
    document = JSON.parse(
      JSON.stringify(withPlans(shop.app, ownDocument(shop.app, { openapi }))),
      (_key, value) =>
        value?.type === 'object' && value.properties ? { ...value, additionalProperties: false } : value,
    );
  });

  function faultsIn(schema, body) {
    const validate = ajv.compile({ ...schema, components: document.components });
    return validate(body) ? [] : validate.errors;
  }

  /** Checks a response against what the document says of its path, verb, status and media type. */
  async function checked(pending, expectedStatus = 200) {
    const { status, type, body, text } = await pending.expect(expectedStatus);
    const { pathname } = new URL(pending.url);
    const path = Object.keys(document.paths).find((one) =>
      new RegExp(`^${one.replaceAll(/\{\w+\}/g, '[^/]+')}$`).test(pathname),
    )!;
    const { responses } = document.paths[path][pending.method.toLowerCase()];
    expect(
      faultsIn(
        (responses[status] ?? responses.default).content[type].schema,
        type === 'text/html' ? text : body,
      ),
    ).toEqual([]);
    return body;
  }

  const preview = (copies: number, name = 'pen') =>
    checked(shop.http.post('/items/plan').send({ name, copies }));

  it('describes a plan, its pages and its manifest, before and after execution', async () => {
    const { links } = await preview(22);
    const readAll = async () => {
      await checked(shop.http.get(links.self));
      const { changes } = await checked(shop.http.get(`${links.self}/changes`));
      const { effects } = await checked(shop.http.get(`${links.self}/effects`));
      expect((await checked(shop.http.get(changes[0].next))).rows).toHaveLength(2);
      return {
        page: await checked(shop.http.get(effects[0].next)),
        manifest: await checked(shop.http.get(links.manifest)),
      };
    };

    await readAll();
    await checked(shop.http.post(links.execute));
    expect(await checked(shop.http.post(links.execute))).toMatchObject({ replayed: true });
    const { page, manifest } = await readAll();

    expect(page.states).toHaveLength(2);
    expect(manifest.history).toHaveLength(1);
  });

  it('describes blocked and revoked plans', async () => {
    expect(await preview(1, '')).toMatchObject({ status: 'blocked', links: null });
    expect(await checked(shop.http.delete((await preview(1)).links.self))).toMatchObject({
      status: 'revoked',
    });
  });

  it('describes approval', async () => {
    const { links } = await preview(26);

    expect(await checked(shop.http.post(links.execute), 403)).toMatchObject({ code: 'approval_required' });
    expect((await checked(shop.as('boss').get('/plans'))).plans).toHaveLength(1);
    expect((await checked(shop.as('boss').post(`${links.self}/approve`))).approval.approved_by).toBe('boss');
  });

  it('describes review pages and rejection', async () => {
    const { links } = await preview(26);
    const boss = shop.as('boss');

    for (const path of ['/plans', links.self, `${links.self}/changes`, `${links.self}/effects`])
      await checked(boss.get(path).accept('text/html').expect('Content-Type', /html/));
    expect(await checked(boss.post(`${links.self}/reject`))).toMatchObject({ status: 'revoked' });
  });

  it('describes updates, reads, an answer without a body, and conflicts', async () => {
    await checked(shop.http.post((await preview(1)).links.execute));
    const rename = (to: string) => checked(shop.http.post(`/items/1/name/plan?to=${to}${openapi}`));
    const [first, second] = [await rename('a'), await rename('b')];

    await checked(shop.http.post(first.links.execute));
    expect((await checked(shop.http.post(second.links.execute), 409)).conflicts).not.toEqual([]);
    expect((await checked(shop.http.get(second.links.manifest))).reads).not.toEqual([]);
  });

  it.each([
    {},
    { isolation: 'snapshot' },
    { isolation: { class: 'bounded-staleness', maxAge: 5000 } },
    { reserve: ['stock'], lease: 9000 },
  ])('describes a decision opened with %j', async (body) => {
    expect(
      faultsIn(document.paths['/decisions'].post.requestBody.content['application/json'].schema, body),
    ).toEqual([]);
    const { decision_id } = await checked(shop.http.post('/decisions').send(body));
    await shop.http.get('/items').set('Decision-Id', decision_id).expect(200);

    expect(await checked(shop.http.get(`/decisions/${decision_id}`))).toMatchObject({ read_count: 1 });
    expect(await checked(shop.http.delete(`/decisions/${decision_id}`))).toMatchObject({ status: 'aborted' });
  });

  it("describes problems, and a guard's refusal", async () => {
    expect(await checked(shop.http.get('/plans/none'), 404)).toMatchObject({ code: 'plan_not_found' });
    await checked(shop.http.post('/decisions').send({ isolation: 'none' }), 400);
    await checked(request(shop.url).post('/items/plan'), 401);
  });

  it('refuses a plan that has a field too many, too few or of the wrong kind', async () => {
    const plan = await preview(1);
    const wrong = [
      { extra: 1 },
      { summary: undefined },
      { summary: null },
      { status: 'done' },
      { expires_at: 'soon' },
      { changes: [{ ...plan.changes[0], cause: { type: 'cascade' } }] },
    ];

    for (const change of wrong)
      expect(faultsIn({ $ref: '#/components/schemas/PlannablePlan' }, { ...plan, ...change })).not.toEqual(
        [],
      );
  });
});
