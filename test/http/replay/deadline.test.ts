import { Injectable } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { Source } from 'nestjs-plannable';
import { gate } from '../../support/letters-app.js';
import { startScriptedApp, type Lab } from '../../support/scripted-app.js';
import { until } from '../../support/until.js';

describe.each(['express', 'fastify'] as const)(
  'a request that is stuck before its handler, on %s',
  (platform) => {
    let lab: Lab;
    let [stuckIn, held] = ['', gate()];
    let [runs, open, ended] = [0, 0, 0];

    const isReplay = (request) => (request.originalUrl ?? request.url) === '/run';
    const pass = async (place: string) => (stuckIn === place ? held.wait() : undefined);

    @Injectable()
    class Rates {
      @Source({ name: 'rates', version: (rate: number) => rate })
      async current(): Promise<number> {
        await pass('source');
        return 1;
      }
    }

    beforeEach(async () => {
      [stuckIn, held, runs, open, ended] = ['', gate(), 0, 0, 0];
      const guard = {
        async canActivate(context) {
          if (isReplay(context.switchToHttp().getRequest())) await pass('guard');
          return true;
        },
      };
      async function caller(request) {
        if (isReplay(request)) await pass('caller');
        return request.user.id;
      }
      function middleware(request, response, next) {
        if (!isReplay(request)) return next();
        open++;
        response.once('close', () => open--);
        const end = response.end.bind(response);
        response.end = (...args) => (ended++, end(...args));
        void pass('middleware').then(() => next());
      }
      lab = await startScriptedApp({
        platform,
        providers: [Rates, { provide: APP_GUARD, useValue: guard }],
        options: { caller, limits: { duration: 1000 } },
        configure: (app) => app.use(middleware),
      });
      lab.use(async () => {
        runs++;
        await lab.app.get(Rates).current();
      });
    });
    afterEach(() => lab.close());

    const preview = () => lab.http.post('/run/plan');

    it.each(['middleware', 'guard', 'caller'])('gets busy in a %s, and never runs it', async (place) => {
      const { body: plan } = await preview().expect(200);
      stuckIn = place;
      for (const { status, body, headers } of await Promise.all([preview(), lab.execute(plan)])) {
        expect([status, body.code, headers['retry-after']]).toEqual([503, 'busy', '1']);
        expect(body.detail).toContain('took more than 1000 ms');
      }
      await until(() => open === 0);
      held.open();
      await until(() => ended === 3);
      expect(runs).toBe(1);
      expect((await lab.execute(plan).expect(200)).body.replayed).toBe(false);
    });

    it('gets busy when a source is read again, and gives its connection back', async () => {
      const { body: plan } = await preview().expect(200);
      stuckIn = 'source';
      const { body } = await lab.execute(plan).expect(503);
      expect([body.detail, runs]).toEqual(['Its sources took too long to answer. Nothing was committed.', 1]);
      const pool = lab.dataSource.driver['master'];
      await until(() => pool.idleCount === pool.totalCount);
      stuckIn = '';
      await lab.execute(plan).expect(200);
    });

    it.each(['guard', 'source'])('lets the app shut down while it is in a %s', async (place) => {
      const { body: plan } = await preview().expect(200);
      stuckIn = place;
      const answer = lab.execute(plan).then();
      await held.reached();
      await lab.app.close();
      expect((await answer).body.code).toBe('busy');
    });
  },
);
