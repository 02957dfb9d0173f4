import { inspect } from 'node:util';
import { Controller, ForbiddenException, Inject, Injectable, Post, Req, UseGuards } from '@nestjs/common';
import { Effect, Plannable } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { NameGuard, startApp, type TestApp } from '../../support/app.js';
import { until } from '../../support/until.js';

type Headers = Record<string, string>;

let sent: unknown[];
let handler: (request, mailer: Mailer, db: DataSource) => unknown;
let guard: (headers: Headers) => unknown;

@Injectable()
class Mailer {
  @Effect({ describe: (subject) => ({ subject }) })
  async send(subject: unknown) {
    sent.push(subject);
  }
}

@Controller()
@UseGuards(NameGuard, {
  canActivate: (context) => guard(context.switchToHttp().getRequest().headers) !== false,
})
class MailController {
  constructor(
    @Inject(Mailer) private readonly mailer: Mailer,
    @Inject(DataSource) private readonly db: DataSource,
  ) {}

  @Post('mail')
  @Plannable({ show: ['audit'] })
  async mail(@Req() request) {
    await handler(request, this.mailer, this.db);
  }
}

describe.each(['express', 'fastify'] as const)(
  'on %s, a header that the module does not list',
  (platform) => {
    let app: TestApp;

    beforeAll(async () => {
      app = await startApp({
        platform,
        controllers: [MailController],
        providers: [Mailer],
        configure: (nest) =>
          nest.use((request, _response, next) => {
            request.greeting = request.headers['x-custom-lang'] === 'fr' ? 'Bonjour' : 'Hello';
            next();
          }),
      });
      await app.dataSource.query('CREATE TABLE audit (id serial PRIMARY KEY, entry text)');
    });
    afterAll(() => app.close());
    beforeEach(() => {
      [sent, guard] = [[], () => true];
    });

    async function run(previewed: Headers, executed: Headers = {}) {
      const { body: plan } = await app.http.post('/mail/plan').set(previewed).expect(200);
      const { status, body } = await app.http.post(plan.links.execute).set(executed);
      return { notes: plan.validation, status, body };
    }

    it.each([
      [{ 'x-custom-lang': 'fr' }, {}, 'Bonjour'],
      [{ 'x-custom-lang': 'fr' }, { 'x-custom-lang': 'en' }, 'Bonjour'],
      [{}, { 'x-custom-lang': 'fr' }, 'Hello'],
    ])(
      'keeps the language that middleware found in %j, when execute has %j',
      async (previewed, executed, subject) => {
        handler = (request, mailer) => mailer.send((request.raw ?? request).greeting);
        expect(await run(previewed, executed)).toMatchObject({ status: 200, notes: [] });
        await until(() => sent.length > 0);
        expect(sent).toEqual([subject]);
      },
    );

    it.each([
      ['user-agent', 'Firefox/140'],
      ['x-request-id', 'req-17'],
      ['x-channel', 'kiosk'],
    ])('is replayed when %s goes into an audit row', async (name, value) => {
      handler = ({ headers }, _mailer, db) =>
        db.query('INSERT INTO audit (entry) VALUES ($1)', [headers[name]]);
      const { status, notes, body } = await run({ [name]: value }, { [name]: 'another' });
      expect({ status, notes }).toEqual({ status: 200, notes: [] });
      expect(body.changes[0].rows[0].after.entry).toBe(value);
    });

    it("is execute's own when only loggers and tracers read it", async () => {
      const logged: Headers[] = [];
      handler = ({ headers }) => {
        logged.push({ ...structuredClone(headers), trace: headers.traceparent, text: inspect(headers) });
        JSON.stringify({ ...headers });
      };
      const result = await run(
        { 'x-build': 'b1', traceparent: 't1' },
        { 'x-build': 'b2', traceparent: 't2' },
      );
      expect(result).toMatchObject({ status: 200, notes: [] });
      expect(logged).toMatchObject([
        { 'x-build': 'b1', trace: 't1', text: expect.stringContaining("'x-build': 'b1'") },
        { 'x-build': 'b2', trace: 't2' },
      ]);
    });

    it('is noted when the handler branches on it, and named if execute then differs', async () => {
      handler = ({ headers }, mailer) => mailer.send(headers['x-tone'] === 'formal' ? 'Dear Sir' : 'Hi');
      const repair = expect.stringContaining("replayHeaders: ['x-tone']");
      const { notes, body } = await run({ 'x-tone': 'formal' });
      expect(notes).toMatchObject([{ severity: 'info', code: 'header_not_replayed', repair }]);
      expect(body).toMatchObject({ code: 'plan_diverged', repair });
      expect(body.repair).not.toContain('describe');
      expect((await run({ 'x-tone': 'formal' }, { 'x-tone': 'formal' })).status).toBe(200);
    });

    it('is not blamed for a divergence when execute repeats it', async () => {
      let runs = 0;
      handler = ({ headers }, mailer) => mailer.send(headers['x-tone'] && ++runs);
      expect((await run({ 'x-tone': 'formal' }, { 'x-tone': 'formal' })).body.repair).toContain('describe');
    });

    it.each([
      ['a guard', 'x-door', 'sesame'],
      ['the handler', 'x-api-key', 'sesame'],
      ['the handler', 'x-role', 'editor'],
      ['the handler', 'x-door', 'k8Jq2mZx91LpQw7vB4nT'],
    ])('is never stored if %s may take %s for a credential', async (checker, name, value) => {
      if (checker === 'a guard') guard = (headers) => headers[name] === value;
      handler = async ({ headers }, _mailer, db) => {
        if (headers[name] !== value) throw new ForbiddenException();
        await db.query('INSERT INTO audit (entry) VALUES ($1)', [headers[name]]);
      };
      expect((await run({ [name]: value })).status).toBe(403);
    });
  },
);
