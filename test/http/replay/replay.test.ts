import {
  Body,
  Controller,
  Headers,
  Module,
  Param,
  Post,
  Put,
  Query,
  Req,
  Res,
  UseGuards,
  Version,
  VersioningType,
} from '@nestjs/common';
import { RouterModule } from '@nestjs/core';
import { Plannable } from 'nestjs-plannable';
import { gzipSync } from 'node:zlib';
import { map } from 'rxjs';
import { NameGuard, startApp, type TestApp } from '../../support/app.js';

let suspended: boolean;
let calls: string[];

const ownerGuard = {
  canActivate(context) {
    const { params, user } = context.switchToHttp().getRequest();
    return params.id === user.id;
  },
};

@Controller('users')
@UseGuards(NameGuard)
class UsersController {
  @Post(':id')
  poke(@Param('id') id: string) {
    calls.push(`poke ${id}`);
  }

  @Post()
  @Plannable()
  create(@Body() body, @Query() query, @Headers() headers, @Req() { ip }) {
    calls.push('create');
    return {
      body,
      query,
      ip,
      tenant: headers['x-tenant'],
      match: headers['if-match'],
      token: headers['x-token'],
    };
  }

  @Put(':id')
  @UseGuards(ownerGuard)
  @Plannable()
  replace(@Res() response) {
    response.status(202).header('x-done', 'yes').send('replaced');
  }

  @Put(':id')
  @Version('2')
  @Plannable()
  replaceV2() {
    return 'second';
  }
}

@Module({ controllers: [UsersController] })
class UsersModule {
  configure(consumer) {
    consumer
      .apply((_request, response, next) => (suspended ? response.writeHead(403).end('suspended') : next()))
      .forRoutes(UsersController);
  }
}

beforeEach(() => {
  suspended = false;
  calls = [];
});

describe.each(['express', 'fastify'] as const)('on %s', (platform) => {
  describe('with a prefix, a module path and versions in the URL', () => {
    const users = '/api/v1/admin/users';
    let app: TestApp;
    const preview = async () => (await app.http.post(`${users}/plan`).send({}).expect(200)).body;

    beforeAll(async () => {
      app = await startApp({
        platform,
        imports: [UsersModule, RouterModule.register([{ path: 'admin', module: UsersModule }])],
        options: { replayHeaders: ['X-Tenant'], limits: { body: 1000 } },
        configure: (nest) => {
          nest.setGlobalPrefix('api').enableVersioning({ type: VersioningType.URI, defaultVersion: '1' });
          nest.useGlobalInterceptors({
            intercept: (_context, next) => next.handle().pipe(map((data) => ({ data }))),
          });
          nest.enableCors();
        },
      });
    });
    afterAll(() => app.close());

    it('replays what was asked, with the credentials of whoever executes', async () => {
      const { body: plan } = await app.http
        .post(`${users}/plan?q=a%20b?`)
        .set({ 'x-tenant': 'acme', 'if-match': '"1"', 'x-token': 'old' })
        .send({ name: 'Zoë 🦉' })
        .expect('access-control-allow-origin', '*');
      expect(plan.links.execute).toBe(`/api/plans/${plan.plan_id}/execute`);
      const { body } = await app.http
        .post(plan.links.execute)
        .set({ 'x-tenant': 'other', 'if-match': '"2"', 'x-token': 'new' })
        .expect('access-control-allow-origin', '*')
        .expect(200);
      expect(body.result.body).toEqual({
        data: {
          body: { name: 'Zoë 🦉' },
          query: { q: 'a b?' },
          ip: '127.0.0.1',
          tenant: 'acme',
          match: '"1"',
          token: 'new',
        },
      });
    });

    it.each(['plan', 'plan/', 'plan?x=1', '%70lan'])(
      'takes users/%s for a plan and not for an id',
      async (end) => {
        const { body } = await app.http.post(`${users}/${end}`).send({}).expect(200);
        expect([body.operation, calls]).toEqual(['users_create', ['create']]);
      },
    );

    it('leaves other requests to the app', async () => {
      await app.http.post(`${users}/planner`).expect(201);
      await app.http.post(`${users}/7/plan`).expect(404);
      expect(calls).toEqual(['poke planner']);
    });

    it('runs middleware that is bound to the path, in preview and in execute', async () => {
      const plan = await preview();
      suspended = true;
      await app.http.post(`${users}/plan`).expect(403);
      await app.http.post(plan.links.execute).expect(403);
      expect(calls).toEqual(['create']);
    });

    it('gives guards the parameters of the route, and takes the answer from @Res()', async () => {
      await app.http.put(`${users}/eve/plan`).expect(403);
      const { body: plan } = await app.http.put(`${users}/ada/plan`).expect(200);
      const { body } = await app.http.post(plan.links.execute).expect(200);
      expect(body.result).toMatchObject({ status: 202, headers: { 'x-done': 'yes' }, body: 'replaced' });
    });

    it('plans the version that was asked for', async () => {
      const { body } = await app.http.put('/api/v2/admin/users/eve/plan').expect(200);
      expect(body.operation).toBe('users_replace_v2');
    });

    it.each([
      ['a JSON content type and no body', (request) => request.type('json')],
      ['a form content type and no body', (request) => request.type('form')],
      ['an unknown content type and no body', (request) => request.type('application/octet-stream')],
      ['an empty object', (request) => request.send({})],
    ])('executes a request with %s', async (_name, shape) => {
      await shape(app.http.post((await preview()).links.execute)).expect(200);
    });

    it('revokes with a JSON content type and no body', async () => {
      await app.http
        .delete((await preview()).links.self)
        .type('json')
        .expect(200);
    });

    it('refuses bodies that it cannot plan, before the handler', async () => {
      const post = () => app.http.post(`${users}/plan`);
      expect(
        (
          await post()
            .send({ a: 'x'.repeat(1000) })
            .expect(413)
        ).body.code,
      ).toBe('body_too_large');
      await post().type('json').send('{').expect(400);
      expect(calls).toEqual([]);
    });

    if (platform === 'express') {
      it('replays a compressed body', async () => {
        const { body: plan } = await app.http
          .post(`${users}/plan`)
          .type('json')
          .set('content-encoding', 'gzip')
          .serialize((bytes) => bytes)
          .send(gzipSync('{"a":1}'))
          .expect(200);
        expect((await app.http.post(plan.links.execute)).body.result.body.data.body).toEqual({ a: 1 });
      });
    }
  });

  it('executes the version named in a header at preview, under a basePath', async () => {
    const app = await startApp({
      platform,
      imports: [UsersModule],
      options: { basePath: 'agent' },
      configure: (nest) =>
        nest.enableVersioning({ type: VersioningType.HEADER, header: 'X-Version', defaultVersion: '1' }),
    });
    try {
      const { body: plan } = await app.http.put('/users/ada/plan').set('x-version', '2').expect(200);
      expect(plan.links.self).toBe(`/agent/plans/${plan.plan_id}`);
      const { body } = await app.http.post(plan.links.execute).set('x-version', '1').expect(200);
      expect(body.result.body).toBe('second');
    } finally {
      await app.close();
    }
  });
});
