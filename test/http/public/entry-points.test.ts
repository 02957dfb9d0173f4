import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { Validator } from '@seriousme/openapi-schema-validator';
import fc from 'fast-check';
import { PlanClient } from 'nestjs-plannable/client';
import { PlannableMcpModule } from 'nestjs-plannable/mcp';
import { withPlans } from 'nestjs-plannable/swagger';
import { verifyOperation } from 'nestjs-plannable/testing';
import { connect } from '../../mcp/connect.js';
import { Account, accountsApp, bearer } from './accounts-app.js';

const app = accountsApp({ imports: [PlannableMcpModule.forRoot()] });
const email = 'ada@example.com';

it('the client previews, pages and executes with no credentials', async () => {
  await app.dataSource.manager.insert(Account, { email });
  const client = new PlanClient({ baseUrl: app.url });
  const plan = await client.preview('POST', '/forgot', { body: { emails: Array(30).fill(email) } });
  const execution = await client.execute(plan);
  const rows = [];
  for await (const row of client.rows(execution.changes[0]!)) rows.push(row);
  expect([execution.result.status, rows.length]).toEqual([201, 30]);
  expect((await client.get(plan)).status).toBe('executed');
});

it('MCP has no tool for a public route, and stays closed to strangers', async () => {
  const { client } = await connect(`${app.url}/mcp`, bearer('ada').authorization.slice('Bearer '.length));
  const { tools } = await client.listTools();
  await client.close();
  expect(tools.map(({ name }) => name).filter((name) => name.startsWith('plan_'))).toEqual([
    'plan_accounts_order',
  ]);
  await app.stranger.post('/mcp').send({}).expect(401);
});

it('OpenAPI makes credentials optional on the endpoints that a holder may use, and on no other', async () => {
  const config = new DocumentBuilder().addBearerAuth().addSecurityRequirements('bearer').build();
  const own = SwaggerModule.createDocument(app.app, config);
  own.paths['/sign-up']!.post!.security = [{}];
  const document = withPlans(app.app, own);
  const optional = Object.entries(document.paths).flatMap(([path, operations]) =>
    Object.entries(operations)
      .filter(([, { security }]) => security?.some((one) => Object.keys(one).length === 0))
      .map(([verb]) => `${verb} ${path}`),
  );
  expect(optional.toSorted()).toEqual([
    'delete /plans/{planId}',
    'get /plans/{planId}',
    'get /plans/{planId}/changes',
    'get /plans/{planId}/effects',
    'post /plans/{planId}/execute',
    'post /plans/{planId}/reject',
    'post /sign-up',
    'post /sign-up/plan',
  ]);
  expect(document.paths['/plans/{planId}']!.get!.security).toEqual([{ bearer: [] }, {}]);
  expect(document.paths['/sign-up/plan']!.post!.parameters).toEqual([]);
  expect(await new Validator().validate(JSON.parse(JSON.stringify(document)))).toEqual({ valid: true });
});

it.each([
  ['sign-up', { email: 'eve@example.com' }],
  ['resend', { email }],
  ['forgot', { emails: [email] }],
])('the harness finds that %s keeps every law', async (path, body) => {
  const { changing } = await verifyOperation({
    app: app.app,
    arrange: (manager) => manager.insert(Account, { email }),
    request: () => fc.constant({ method: 'POST', path: `/${path}`, body }),
    otherCaller: bearer('eve'),
    numRuns: 2,
  });
  expect(changing).toBe(2);
});
