import { deepEqual, equal, ok } from 'node:assert/strict';
import type { INestApplication } from '@nestjs/common';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { validateSync } from 'class-validator';
import fc from 'fast-check';
import type { Plan } from 'nestjs-plannable';
import { withPlans } from 'nestjs-plannable/swagger';
import { arbitraryFor, verifyOperation } from 'nestjs-plannable/testing';
import { DataSource } from 'typeorm';
import { Closure, Member, NewTeam, Team } from './app.js';
import { expectTeamToCloseAsPlanned } from './close-team.js';
import { ROUTES } from './routes.js';

async function post(app: INestApplication, path: string, body?: object): Promise<string> {
  const response = await fetch((await app.getUrl()) + path, {
    method: 'POST',
    headers: {
      authorization: 'ada',
      accept: 'application/json, text/event-stream',
      ...(body && { 'content-type': 'application/json' }),
    },
    body: JSON.stringify(body),
  });
  const text = await response.text();
  ok(response.ok, `POST ${path}: ${text}`);
  return text;
}

const preview = async (app: INestApplication, path: string, body?: object): Promise<Plan> =>
  JSON.parse(await post(app, `${path}/plan`, body)) as Plan;

/** Each throws at the first wrong result. They run in this order, on one listening app whose database starts empty. */
export const CHECKS: Record<string, (app: INestApplication) => Promise<void>> = {
  'previews without writing, then executes once and delivers its effects': expectTeamToCloseAsPlanned,

  async "plans the routes that the router's own syntax describes"(app) {
    const closures = (): Promise<number> => app.get(DataSource).manager.count(Closure);
    for (const path of Object.values(ROUTES).flat()) {
      const before = await closures();
      await post(app, `/routes/${path}`);
      const plan = await preview(app, `/routes/${path}`);
      equal(await closures(), before + 1, path);
      await post(app, plan.links!.execute);
      equal(await closures(), before + 2, path);
    }
  },

  async 'names the field that fails validation'(app) {
    const { status, validation } = await preview(app, '/teams', { name: '' });
    deepEqual([status, ...validation.map(({ path }) => path)], ['blocked', '/name']);
  },

  async "lists a microservice client's event"(app) {
    const { status, effects } = await preview(app, '/teams', { name: 'Linkers' });
    deepEqual([status, ...effects.map(({ type }) => type)], ['ready', 'event_emitted']);
  },

  async 'documents a plan route'(app) {
    const { paths } = withPlans(app, SwaggerModule.createDocument(app, new DocumentBuilder().build()));
    deepEqual(paths['/teams/plan']?.post?.requestBody, paths['/teams']!.post!.requestBody!);
    ok(paths['/plans/{planId}/execute']?.post);
  },

  async 'previews through an MCP tool'(app) {
    const params = { name: 'plan_add_team', arguments: { body: { name: 'Linkers' } } };
    const answer = await post(app, '/mcp', { jsonrpc: '2.0', id: 1, method: 'tools/call', params });
    ok(answer.includes('"status":"ready"'), answer);
  },

  async 'generates bodies that the DTO accepts'() {
    for (const body of fc.sample(arbitraryFor(NewTeam), 10))
      deepEqual(validateSync(Object.assign(new NewTeam(), body)), []);
  },

  async 'keeps every law on generated states'(app) {
    const verification = await verifyOperation({
      app,
      state: fc.array(fc.emailAddress(), { minLength: 1, maxLength: 3 }),
      arrange: async (manager, emails) => {
        await manager.query(`INSERT INTO team (id, name) VALUES (7, 'Linkers')`);
        const team = await manager.findOneByOrFail(Team, { id: 7 });
        await manager.save(
          Member,
          emails.map((email) => ({ email, remark: 'off the record', team })),
        );
      },
      request: () => ({ method: 'DELETE', path: '/teams/7', headers: { authorization: 'ada' } }),
      otherCaller: { authorization: 'grace' },
      numRuns: 3,
      seed: 1,
    });
    deepEqual(verification, { cases: 3, executable: 3, changing: 3 });
  },
};
