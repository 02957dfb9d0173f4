import { connect } from 'node:net';
import { once } from 'node:events';
import { Controller, Post, UnauthorizedException, UseGuards } from '@nestjs/common';
import { Plannable } from 'nestjs-plannable';
import request from 'supertest';
import { DataSource } from 'typeorm';
import { NameGuard, startApp, type TestApp } from '../support/app.js';
import { freePort } from '../support/free-port.js';
import { carryOut, Note, PLATFORMS, texts } from '../support/notes-app.js';

let app: TestApp;
afterEach(stop);

async function stop() {
  await app?.close();
  app = undefined as never;
}

/** An app whose one route has these options and guards. */
async function start({ plannable = {}, guards = [] as unknown[], ...setup }) {
  @Controller()
  class NotesController {
    constructor(private readonly db: DataSource) {}

    @Post('notes')
    @UseGuards(...(guards as never[]))
    @Plannable(plannable)
    add() {
      return this.db.manager.save(Note, { text: 'added' });
    }
  }
  await stop();
  app = await startApp({ entities: [Note], controllers: [NotesController], ...setup });
}

const preview = () => app.http.post('/notes/plan');
const unguarded = (incoming) => incoming.user.id;

describe.each(PLATFORMS)('on %s', (platform) => {
  it.each([
    ['gives no id', (incoming) => incoming.user?.id, 'gave no id'],
    ['throws', unguarded, `threw "Cannot read properties of undefined (reading 'id')"`],
  ])(
    'a public route whose caller %s is told of anonymous: true, and executes with it',
    async (_name, caller, cause) => {
      await start({ platform, options: { caller } });
      const { body } = await request(app.url).post('/notes/plan').expect(401);
      expect(body.code).toBe('caller_unknown');
      expect(body.detail).toContain(`caller option ${cause}, and no guard has set request.user.`);
      expect(body.repair).toContain('If NotesController.add is public, add anonymous: true');

      await start({ platform, options: { caller }, plannable: { anonymous: true } });
      await carryOut(app, request(app.url).post('/notes/plan'), request.agent(app.url));
      expect(await texts(app)).toEqual(['added']);
    },
  );
});

it('plan endpoints with no guard are told of guards, and execute with it', async () => {
  await start({ guards: [NameGuard], options: { caller: unguarded, guards: [] } });
  const { body } = await app.http.post((await preview()).body.links.execute).expect(401);
  expect(body.repair).toContain("PlannableModule's options, as in guards: [");

  await start({ guards: [NameGuard], options: { caller: unguarded, guards: [NameGuard] } });
  expect((await carryOut(app, preview())).status).toBe(201);
});

it("a caller that looks for an id in a JWT's payload is told of sub, and executes with it", async () => {
  const guards = [{ canActivate: (context) => (context.switchToHttp().getRequest().user = { sub: 7 }) }];
  await start({ guards, options: { guards } });
  expect((await preview().expect(401)).body.repair).toContain('caller: (request) => request.user?.sub');

  await start({ guards, options: { guards, caller: (incoming) => incoming.user?.sub } });
  expect((await carryOut(app, preview())).status).toBe(201);
});

it("a caller's own error is a refusal that does not quote it", async () => {
  await start({ options: { caller: () => Promise.reject(new UnauthorizedException('Bad token s3cret')) } });
  const { text } = await preview().expect(401);
  expect(text).toContain('threw UnauthorizedException');
  expect(text).not.toContain('s3cret');
});

it('a caller that cannot reach its service does not blame the credentials', async () => {
  const port = await freePort();
  await start({ options: { caller: () => once(connect(port, '127.0.0.1'), 'connect') } });
  expect((await preview().expect(500)).body.code).toBe('preview_failed');
});
