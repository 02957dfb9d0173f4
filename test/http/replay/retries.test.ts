import { Body, Controller, Inject, Injectable, Post, Req, Res, Scope, UseGuards } from '@nestjs/common';
import { Plannable, PlanContext } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { NameGuard } from '../../support/app.js';
import { Note, notesApp, PLATFORMS, ready, texts } from '../../support/notes-app.js';

const seen = { middleware: 0, guard: 0, handler: 0, finished: [] };

/** The first two tries fail as they would beside another transaction: one in the handler, and one at its commit. */
const CONFLICTS = `
  DROP SEQUENCE IF EXISTS try; CREATE SEQUENCE try;
  CREATE OR REPLACE FUNCTION conflict() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN IF nextval('try') = TG_ARGV[0]::int THEN RAISE serialization_failure; END IF; RETURN NEW; END $$;
  CREATE OR REPLACE TRIGGER in_handler BEFORE INSERT ON note FOR EACH ROW EXECUTE FUNCTION conflict(1);
  DROP TRIGGER IF EXISTS at_commit ON plannable.execution;
  CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON plannable.execution INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION conflict(3)`;

@Injectable()
class Meter {
  canActivate(context) {
    seen.guard++;
    context.switchToHttp().getRequest().account = { credits: 5 };
    return true;
  }
}

@Injectable({ scope: Scope.REQUEST })
class Lines {
  all: string[] = [];
}

@Controller()
@UseGuards(NameGuard, Meter)
class Orders {
  constructor(
    @Inject(DataSource) private readonly db: DataSource,
    @Inject(PlanContext) private readonly plan: PlanContext,
    @Inject(Lines) private readonly lines: Lines,
  ) {}

  async #order(request, body) {
    if (this.plan.mode === 'execute') seen.handler++;
    this.lines.all.push(body.items.pop(), String(--request.account.credits));
    return (await this.db.manager.save(Note, { text: this.lines.all.join() })).text;
  }

  @Post('returning')
  @Plannable()
  async returning(@Req() request, @Body() body, @Res({ passthrough: true }) response) {
    response.header('x-try', String(seen.handler));
    return { text: await this.#order(request, body) };
  }

  @Post('sending')
  @Plannable()
  async sending(@Req() request, @Body() body, @Res() response) {
    response.header('x-try', String(seen.handler));
    response.status(201).send({ text: await this.#order(request, body) });
  }
}

describe.each(PLATFORMS)('on %s', (platform) => {
  const app = notesApp({
    platform,
    controllers: [Orders],
    providers: [Lines],
    options: { triggers: { in_handler: {} } },
    configure: (nest) =>
      nest.use((request, response, next) => {
        if (request.url.startsWith('/plans')) return next();
        seen.middleware++;
        response.on('finish', () => seen.finished.push(response.statusCode));
        next();
      }),
  });
  const preview = async (route: string) => {
    const plan = await ready(app, app.http.post(`/${route}/plan`).send({ items: ['a', 'b'] }));
    Object.assign(seen, { middleware: 0, guard: 0, handler: 0, finished: [] });
    return plan;
  };
  beforeEach(() => app.dataSource.query(CONFLICTS));

  it.each(['returning', 'sending'])(
    'a request to /%s passes its middleware and guards once in three tries',
    async (route) => {
      const { body } = await app.http.post((await preview(route)).links.execute);
      expect(body.result).toMatchObject({ status: 201, headers: { 'x-try': '2' }, body: { text: 'b,4' } });
      expect([seen, await texts(app)]).toEqual([
        { middleware: 1, guard: 1, handler: 3, finished: [201] },
        ['b,4'],
      ]);
    },
  );

  it('middleware does not see a success when nothing was committed', async () => {
    const plan = await preview('returning');
    await app.dataSource
      .query(`CREATE OR REPLACE TRIGGER in_handler BEFORE INSERT ON note FOR EACH ROW EXECUTE FUNCTION conflict(0);
      ALTER TABLE note ADD extra int`);
    const { status } = await app.http.post(plan.links.execute);
    await app.dataSource.query('ALTER TABLE note DROP extra');
    expect([status, seen.handler, seen.finished]).toEqual([409, 1, [409]]);
  });
});
