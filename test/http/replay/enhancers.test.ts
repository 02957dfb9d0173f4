import {
  Body,
  Catch,
  ClassSerializerInterceptor,
  Controller,
  HttpCode,
  HttpException,
  Inject,
  Injectable,
  Param,
  Post,
  Res,
  Scope,
  UseFilters,
  UseGuards,
  UseInterceptors,
  ValidationPipe,
} from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { Exclude } from 'class-transformer';
import { IsString } from 'class-validator';
import compression from 'compression';
import { Effect, PlanError, Plannable, Planner } from 'nestjs-plannable';
import { createGunzip, gzipSync } from 'node:zlib';
import { map, mergeMap } from 'rxjs';
import { DataSource } from 'typeorm';
import { NameGuard } from '../../support/app.js';
import { carryOut, Note, notesApp, PLATFORMS, ready, texts } from '../../support/notes-app.js';

let sent: number;

class NoteDto {
  @IsString() text: string;
}

class Receipt {
  shown = 'yes';
  @Exclude() hidden = 'no';
}

class OutOfPaper extends Error {}

@Injectable()
class Mailer {
  @Effect()
  async send() {
    sent++;
  }
}

@Injectable()
class Audit {
  constructor(private readonly db: DataSource) {}

  intercept(_context, next) {
    return next.handle().pipe(
      mergeMap(async (data) => {
        await this.db.manager.insert(Note, { text: 'audited' });
        return data;
      }),
    );
  }
}

const envelope = { intercept: (_context, next) => next.handle().pipe(map((data) => ({ data }))) };

const answer = (host, status, body) => void host.switchToHttp().getResponse().status(status).send(body);

@Catch(OutOfPaper)
class PaperFilter {
  catch(_error, host) {
    answer(host, 422, { code: 'out_of_paper', message: 'Add paper.' });
  }
}

@Catch()
class CatchAll {
  catch(error, host) {
    answer(host, error instanceof HttpException ? error.getStatus() : 500, { failed: error.message });
  }
}

@Catch(PlanError)
class PlanFilter {
  catch(error, host) {
    answer(host, 418, { own: error.code });
  }
}

/** Replaces the method, as tracing and transaction decorators do. */
const Traced = (): MethodDecorator => (_prototype, _name, descriptor: PropertyDescriptor) => {
  const original = descriptor.value;
  descriptor.value = function (...args) {
    return original.apply(this, args);
  };
  for (const key of Reflect.getMetadataKeys(original))
    Reflect.defineMetadata(key, Reflect.getMetadata(key, original), descriptor.value);
};

@Controller()
@UseGuards(NameGuard)
class NotesController {
  constructor(
    private readonly db: DataSource,
    private readonly mailer: Mailer,
    private readonly planner: Planner,
  ) {}

  @Post('notes')
  @Plannable()
  create(@Body() { text }: NoteDto) {
    return this.db.manager.save(Note, { text });
  }

  @Post('audited')
  @UseInterceptors(Audit)
  @Plannable()
  audited() {
    return this.create({ text: 'noted' });
  }

  @Post('receipt')
  @UseInterceptors(envelope, ClassSerializerInterceptor)
  @Plannable()
  receipt() {
    return new Receipt();
  }

  @Post('passthrough')
  @HttpCode(202)
  @Plannable()
  passthrough(@Res({ passthrough: true }) response) {
    response.header('location', '/notes/1');
    return this.create({ text: 'noted' });
  }

  @Post('redirect')
  @Plannable()
  async redirect(@Res() response) {
    await this.create({ text: 'noted' });
    response.status(303).header('location', '/notes/1').send();
  }

  @Post('print')
  @UseFilters(PaperFilter)
  @Plannable()
  async print() {
    if (await this.db.manager.exists(Note)) throw new OutOfPaper();
  }

  @Post('mail/last')
  @UseInterceptors(ClassSerializerInterceptor)
  @Plannable()
  last() {
    return this.mailer.send();
  }

  @Plannable()
  @Post('mail/first')
  @UseInterceptors(ClassSerializerInterceptor)
  first() {
    return this.mailer.send();
  }

  @UseInterceptors(ClassSerializerInterceptor)
  @Post('mail/wrapped')
  @Traced()
  @Plannable()
  wrapped() {
    return this.mailer.send();
  }

  @Traced()
  @UseInterceptors(ClassSerializerInterceptor)
  @Plannable()
  @Post('mail/wrapped-last')
  wrappedLast() {
    return this.mailer.send();
  }

  @Post('own/:id')
  own(@Param('id') id: string) {
    return this.planner.execute(id, { caller: 'ada' });
  }

  @Post('own/:id/catch-all')
  @UseFilters(CatchAll)
  ownWithCatchAll(@Param('id') id: string) {
    return this.own(id);
  }

  @Post('own/:id/filtered')
  @UseFilters(PlanFilter)
  ownWithFilter(@Param('id') id: string) {
    return this.own(id);
  }
}

@Injectable({ scope: Scope.REQUEST })
class Author {
  constructor(
    @Inject(REQUEST) readonly request,
    private readonly db: DataSource,
  ) {}

  sign() {
    return this.db.manager.save(Note, { text: `${this.request.user.id}: ${this.request.body.text}` });
  }
}

@Controller('scoped')
@UseGuards(NameGuard)
class ScopedController {
  constructor(
    private readonly author: Author,
    private readonly mailer: Mailer,
  ) {}

  @Post()
  @UseInterceptors(ClassSerializerInterceptor)
  @Plannable()
  async sign() {
    await this.author.sign();
    return this.mailer.send();
  }
}

describe.each(PLATFORMS)('on %s', (platform) => {
  const app = notesApp({
    platform,
    controllers: [NotesController, ScopedController],
    providers: [Mailer, Author],
    configure: (nest) => {
      nest.useGlobalPipes(new ValidationPipe({ whitelist: true, forbidNonWhitelisted: true }));
      if (platform === 'express') return nest.use(compression({ threshold: 0 }));
      nest
        .getHttpAdapter()
        .getInstance()
        .addHook('preParsing', async ({ headers }, _reply, payload) =>
          headers['content-encoding'] === 'gzip'
            ? Object.assign(payload.pipe(createGunzip()), {
                receivedEncodedLength: Number(headers['content-length']),
              })
            : payload,
        );
    },
  });
  beforeEach(() => void (sent = 0));

  it.each([
    ['json', 'identity', '{"text":"Zoë & co"}'],
    ['json', 'gzip', gzipSync('{"text":"Zoë & co"}')],
    ['form', 'identity', 'text=Zo%C3%AB+%26+co'],
    ['form', 'gzip', gzipSync('text=Zo%C3%AB+%26+co')],
  ])('plans a %s body in the %s encoding, and gives a readable result', async (type, encoding, bytes) => {
    const request = app.http.post('/notes/plan').type(type).set('content-encoding', encoding);
    const { body } = await carryOut(app, request.serialize((same) => same).send(bytes));
    expect([body, await texts(app)]).toEqual([{ id: 1, text: 'Zoë & co' }, ['Zoë & co']]);
  });

  it('blocks on a field that forbidNonWhitelisted refuses', async () => {
    const { body } = await app.http.post('/notes/plan').send({ text: 'a', admin: true }).expect(200);
    expect(body).toMatchObject({ status: 'blocked', validation: [{ path: '/admin' }] });
  });

  it('plans what an audit interceptor writes', async () => {
    const plan = await ready(app, app.http.post('/audited/plan'));
    expect(plan.changes).toMatchObject([{ table: 'note', action: 'insert', count: 2 }]);
    await app.http.post(plan.links.execute).expect(200);
    expect(await texts(app)).toEqual(['noted', 'audited']);
  });

  it('serializes and wraps the result, and not the plan', async () => {
    expect((await carryOut(app, app.http.post('/receipt/plan'))).body).toEqual({ data: { shown: 'yes' } });
  });

  it.each([
    ['passthrough', 202],
    ['redirect', 303],
  ])('keeps the status and headers of a %s through @Res()', async (path, status) => {
    const result = await carryOut(app, app.http.post(`/${path}/plan`));
    expect([result.status, result.headers.location, await texts(app)]).toEqual([
      status,
      '/notes/1',
      ['noted'],
    ]);
  });

  it('blocks on the 4xx that an exception filter makes of a domain error', async () => {
    await app.http.post('/notes').send({ text: 'a' }).expect(201);
    const { body } = await app.http.post('/print/plan').expect(200);
    expect(body).toMatchObject({
      status: 'blocked',
      validation: [{ code: 'out_of_paper', message: 'Add paper.' }],
    });
  });

  it.each(['last', 'first', 'wrapped', 'wrapped-last'])(
    'lets a serialized handler return an effect, with @Plannable %s',
    async (order) => {
      const { links } = await ready(app, app.http.post(`/mail/${order}/plan`));
      expect(sent).toBe(0);
      const { body } = await app.http.post(links.execute).expect(200);
      expect([body.result.body, sent]).toEqual([null, 1]);
    },
  );

  it('gives a request-scoped provider the request that was planned', async () => {
    const plans = await Promise.all(
      ['ada', 'eve'].map((name) =>
        app
          .as(name)
          .post('/scoped/plan')
          .send({ text: `I am ${name}` }),
      ),
    );
    await app.as('eve').post(plans[1].body.links.execute).expect(200);
    await app.as('ada').post(plans[0].body.links.execute).expect(200);
    expect([await texts(app), sent]).toEqual([['eve: I am eve', 'ada: I am ada'], 2]);
  });

  describe("a PlanError that escapes the app's own controller", () => {
    it('answers with its problem', async () => {
      const { body: problem } = await app.http.get('/plans/plan_0').expect(404);
      await app.http.post('/own/plan_0').expect(404, problem);
    });

    it('keeps its status and message in a catch-all filter', async () => {
      const { body: problem } = await app.http.get('/plans/plan_0').expect(404);
      await app.http
        .post('/own/plan_0/catch-all')
        .expect(404, { failed: `${problem.detail} ${problem.repair}` });
    });

    it('reaches a filter that asks for it', async () => {
      await app.http.post('/own/plan_0/filtered').expect(418, { own: 'plan_not_found' });
    });
  });
});
