import {
  Controller,
  Delete,
  Get,
  Module,
  Param,
  Post,
  Put,
  RequestMethod,
  UseGuards,
  Version,
  VersioningType,
} from '@nestjs/common';
import express, { Router } from 'express';
import { Plannable } from 'nestjs-plannable';
import { once } from 'node:events';
import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import { DataSource } from 'typeorm';
import { NameGuard } from '../../support/app.js';
import { carryOut, Note, notesApp, PLATFORMS, ready, texts } from '../../support/notes-app.js';

let deletesLocked = false;

@Controller('notes')
@UseGuards(NameGuard)
class NotesController {
  constructor(private readonly db: DataSource) {}

  @Post()
  @Plannable()
  fill() {
    return this.db.manager.insert(
      Note,
      Array.from({ length: 21 }, () => ({ text: 'filler' })),
    );
  }

  @Put(':text')
  @Plannable()
  put(@Param('text') text: string) {
    return this.db.manager.save(Note, { text });
  }

  @Delete(':text')
  @Plannable()
  remove(@Param('text') text: string) {
    return this.db.manager.delete(Note, { text });
  }
}

@Module({ controllers: [NotesController] })
class NotesModule {
  configure(consumer) {
    consumer
      .apply((_request, response, next) => (deletesLocked ? response.writeHead(403).end() : next()))
      .forRoutes({ path: 'notes/:text', method: RequestMethod.DELETE });
  }
}

@Controller()
class UnplannedController {
  constructor(private readonly db: DataSource) {}

  @Post(['teams', 'teams/plan', 'teams/:id', 'users', 'users/:id', 'flags/:name', 'files/*'])
  write() {
    return this.db.manager.save(Note, { text: 'written' });
  }

  @Get(['users', 'users/:id'])
  read(@Param('id') id: string) {
    return { id };
  }
}

@Controller('versions')
@UseGuards(NameGuard)
class VersionsController {
  @Post()
  @Version('1')
  @Plannable()
  one() {
    return 'one';
  }

  @Post()
  @Version('2')
  @Plannable()
  two() {
    return 'two';
  }
}

describe.each(PLATFORMS)('on %s', (platform) => {
  describe('with no prefix', () => {
    const app = notesApp({ platform, imports: [NotesModule], controllers: [UnplannedController] });
    afterEach(() => void (deletesLocked = false));

    it('tells PUT from DELETE on one path', async () => {
      await carryOut(app, app.http.put('/notes/a/plan'));
      expect(await texts(app)).toEqual(['a']);
      await carryOut(app, app.http.delete('/notes/a/plan'));
      expect(await texts(app)).toEqual([]);
    });

    it('runs middleware that is bound to a path and a verb for that verb alone', async () => {
      const { links } = await ready(app, app.http.delete('/notes/a/plan'));
      deletesLocked = true;
      await app.http.delete('/notes/a/plan').expect(403);
      await app.http.post(links.execute).expect(403);
      await carryOut(app, app.http.put('/notes/a/plan'));
    });

    it.each(['/users/plan', '/users/%70lan?x=1', '/files/a/b/plan'])(
      'writes nothing for POST %s, the plan of a route that is not plannable',
      async (path) => {
        const { body } = await app.http.post(path).expect(404);
        expect([body.code, await texts(app)]).toEqual(['operation_not_found', []]);
      },
    );

    it('recognises a request for a plan whose target is a whole URL', async () => {
      const sent = request(app.url, { method: 'POST', path: `${app.url}/users/plan` }).end();
      const [response] = await once(sent, 'response');
      expect(await json(response)).toMatchObject({ code: 'operation_not_found' });
    });

    it.each([
      ['a route that ends in /plan', '/teams/plan'],
      ['a parameter with no route above it', '/flags/plan'],
    ])('leaves "plan" to %s', async (_name, path) => {
      await app.http.post(path).expect(201);
      expect(await texts(app)).toEqual(['written']);
    });

    it('leaves "plan" to a read', () => app.http.get('/users/plan').expect(200, { id: 'plan' }));
  });

  describe('beside handlers that are not Nest routes', () => {
    const ran: string[] = [];
    const app = notesApp({
      platform,
      imports: [NotesModule],
      controllers: [UnplannedController],
      configure: (nest) => {
        const handle = (incoming, outgoing) => {
          ran.push(incoming.originalUrl ?? incoming.url);
          (outgoing.raw ?? outgoing).end();
        };
        nest.use('/graphql', handle);
        const instance = nest.getHttpAdapter().getInstance();
        instance.post('/accounts/:id/plan', handle);
        instance.post('/legacy/:name', handle);
        if (platform === 'express') nest.use('/billing', Router().post('/plan', handle));
        else instance.post('/billing/plan', handle);
        if (platform === 'express') nest.use('/old', express().post('/plan', handle));
        else instance.post('/old/plan', handle);
      },
    });
    beforeEach(() => void (ran.length = 0));

    it.each(['/graphql/plan', '/graphql/plan//', '/graphql/v2/PLAN?x=1', '/legacy/plan', '/legacy/%E0/plan'])(
      'runs nothing for POST %s',
      async (path) => {
        const { status } = await app.http.post(path).send({ query: 'mutation { erase }' });
        expect([Math.floor(status / 100), ran]).toEqual([4, []]);
      },
    );

    it.each(['/graphql', '/accounts/7/plan', '/billing/plan', '/old/plan'])(
      'leaves POST %s to its handler',
      async (path) => {
        await app.http.post(path).expect(200);
        expect(ran).toEqual([path]);
      },
    );

    it.each([
      ['delete', '/notes/kept?x=1/plan'],
      ['delete', '/notes/kept?folder=/a/plan'],
      ['delete', '/notes/kept?/plan'],
      ['post', '/users?x=1/plan'],
      ['post', '/graphql?x=1/plan'],
    ])('refuses %s %s, which has /plan in the wrong place', async (method, path) => {
      await app.http.put('/notes/kept').expect(200);
      const { body } = await app.http[method](path).expect(400);
      expect([body.code, await texts(app), ran]).toEqual(['misplaced_plan', ['kept'], []]);
    });

    it.each(['/users?next=/billing/plan', '/users?x=1&next=https://example.com/plan', '/users?x=1%2Fplan'])(
      'leaves the value in POST %s alone',
      (path) => app.http.post(path).expect(201),
    );

    it('previews a request whose path and query both end in /plan', () =>
      expect(ready(app, app.http.put('/notes/a/plan?next=/plan'))).resolves.toBeDefined());
  });

  describe('with a parameter in the global prefix', () => {
    const app = notesApp({
      platform,
      controllers: [NotesController],
      configure: (nest) => nest.setGlobalPrefix('t/:tenant'),
    });

    it.each(['acme', 'a%20b%2Fc'])('gives links under the tenant %s', async (tenant) => {
      const plan = await ready(app, app.http.post(`/t/${tenant}/notes/plan`));
      const self = `/t/${tenant}/plans/${plan.plan_id}`;
      expect(plan.links).toEqual({ self, execute: `${self}/execute`, manifest: `${self}/manifest` });
      const { body: listed } = await app.http.get(`${self}/changes`).expect(200);
      const { body: done } = await app.http.post(plan.links.execute).type('json').expect(200);
      for (const body of [plan, listed, done])
        expect(JSON.stringify(body)).toContain(`"${self}/changes?cursor=`);
    });
  });

  describe.each([
    [
      'media type',
      { type: VersioningType.MEDIA_TYPE, key: 'v=' },
      (v) => ({ accept: `application/json;v=${v}` }),
    ],
    [
      'custom',
      { type: VersioningType.CUSTOM, extractor: ({ headers }) => headers['x-api'] ?? '' },
      (v) => ({ 'x-api': v }),
    ],
  ])('with %s versioning', (_name, versioning, asking) => {
    const app = notesApp({
      platform,
      controllers: [VersionsController],
      options: { replayHeaders: ['x-api'] },
      configure: (nest) => nest.enableVersioning(versioning),
    });

    it.each([
      ['1', 'one'],
      ['2', 'two'],
    ])('executes version %s, which was previewed', async (version, expected) => {
      expect((await carryOut(app, app.http.post('/versions/plan').set(asking(version)))).body).toBe(expected);
    });
  });
});
