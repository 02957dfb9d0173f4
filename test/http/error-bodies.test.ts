import {
  BadRequestException,
  Body,
  Catch,
  ConflictException,
  Controller,
  HttpException,
  Post,
  Query,
  StandardSchemaValidationPipe,
  UnprocessableEntityException,
  UseFilters,
  UseGuards,
  UsePipes,
  ValidationPipe,
} from '@nestjs/common';
import { IsEmail, MinLength } from 'class-validator';
import { Plannable, renderPlan, type Plan } from 'nestjs-plannable';
import { z } from 'zod';
import { NameGuard } from '../support/app.js';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';

class SignUp {
  @IsEmail() email: string;
  @MinLength(20) password: string;
}

const order = z.object({ email: z.email(), lines: z.array(z.object({ 'a.b': z.number().min(1) })) });
const validating = (exceptionFactory) => new ValidationPipe({ exceptionFactory });

@Catch(HttpException)
class DiscreetFilter {
  catch(exception: HttpException, host) {
    const body = { ok: false, error: { code: 'E17', message: 'Try later.' } };
    host.switchToHttp().getResponse().status(exception.getStatus()).json(body);
  }
}

@Controller()
@UseGuards(NameGuard)
class FormsController {
  @Post('zod')
  @UsePipes(new StandardSchemaValidationPipe())
  @Plannable()
  zod(@Body({ schema: order }) _order) {}

  @Post('page')
  @UsePipes(new StandardSchemaValidationPipe())
  @Plannable()
  page(@Query('size', { schema: z.coerce.number().max(9) }) _size) {}

  @Post('raw')
  @Plannable()
  raw(@Body(validating((errors) => new BadRequestException(errors))) _body: SignUp) {}

  @Post('translated')
  @Plannable()
  translated(
    @Body(
      validating(
        (errors) =>
          new UnprocessableEntityException({
            errors: Object.fromEntries(errors.map(({ property }) => [property, 'invalide'])),
          }),
      ),
    )
    _body: SignUp,
  ) {}

  @Post('terse')
  @Plannable()
  terse(@Body(validating(() => new BadRequestException('No.'))) _body: SignUp) {}

  @Post('filtered')
  @UseFilters(DiscreetFilter)
  @Plannable()
  filtered() {
    throw new ConflictException({ message: 'Shard 7 is locked.', owner: 'grace' });
  }

  @Post('remote')
  @Plannable({
    authorize: () =>
      fetch(lab.url).then(
        ({ ok }) => ok,
        () => false,
      ),
  })
  remote() {}

  @Post('echo')
  @Plannable()
  echo(@Body() { password, pin }) {
    throw new BadRequestException({
      message: `${password} is a known password.`,
      errors: { password: 'too short', pin: `'${pin}' is wrong` },
      received: pin,
      hash: '$2b$10$abcdefghijklmnopqrstuv',
    });
  }
}

let lab: Lab;
const planOf = async (url: string, body = {}): Promise<Plan> =>
  (await lab.http.post(url).send(body).expect(200)).body;
const thrown = (exception: Error) => lab.preview(() => Promise.reject(exception));
const lines = ({ validation }: Plan) =>
  validation.map(({ code, path, message }) => `${code} ${path} ${message}`);

beforeAll(async () => {
  lab = await startScriptedApp({ controllers: [FormsController] });
});
afterAll(() => lab.close());

describe("the app's error body", () => {
  const U = 'unprocessable_entity';

  it.each([
    ['a map of fields', { status: 422, errors: { email: 'taken' } }, [`${U} /email taken`]],
    ['a map under a credential', { errors: { password: 'incorrect' } }, [`${U} /password incorrect`]],
    [
      'nested maps and lists',
      { errors: { home: { zip: ['short', 'odd'] }, age: { code: 'low', message: 'Low.' } } },
      [`${U} /home/zip short; odd`, 'low /age Low.'],
    ],
    [
      'a list of fields',
      { errors: [{ field: 'a[0].b', code: 'taken', message: 'No.' }] },
      ['taken /a/0/b No.'],
    ],
    ['a list of sentences', { errors: ['One.', 'Two.'] }, [`${U} null One.`, `${U} null Two.`]],
    ['a bare list', [{ param: 'email', msg: 'Bad.' }], [`${U} /email Bad.`]],
    ['RFC 9457', { title: 'Invalid', errors: [{ pointer: '#/age', detail: 'Low.' }] }, [`${U} /age Low.`]],
    [
      'RFC 7807',
      { title: 'Invalid', 'invalid-params': [{ name: 'age', reason: 'Low.' }] },
      [`${U} /age Low.`],
    ],
    ['a bare problem', { type: 'about:blank', title: 'Out of credit' }, [`${U} null Out of credit`]],
    ['JSON:API', { errors: [{ source: { pointer: '/data/a' }, title: 'Bad.' }] }, [`${U} /data/a Bad.`]],
    [
      "zod's issues, as nestjs-zod sends them",
      { message: 'Validation failed', errors: order.safeParse({ email: 'x', lines: [] }).error!.issues },
      ['invalid_format /email Invalid email address'],
    ],
    [
      'an envelope',
      { error: { code: 'invalid', details: [{ field: 'email', message: 'Bad.' }] } },
      ['invalid /email Bad.'],
    ],
    ['a map under message', { message: { email: ['Bad.'] } }, [`${U} /email Bad.`]],
    ['a body under message', { message: { message: 'Full.', error: 'Conflict' } }, [`${U} null Full.`]],
    ['details that are no errors', { message: 'Full.', details: { seats: '3' } }, [`${U} null Full.`]],
  ])('gives fields and details from %s', async (_shape, body, expected) => {
    const plan = await thrown(new HttpException(body, 422));
    expect(lines(plan)).toEqual(expected);
    const direct = await lab.http.post('/run').expect(422);
    for (const { details } of plan.validation) expect(details).toEqual(direct.body);
  });

  it.each([
    new ConflictException('Taken.', { errorCode: 'EMAIL_TAKEN' }),
    new ConflictException({ message: 'Taken.' }, { errorCode: 'EMAIL_TAKEN' }),
    new HttpException('Taken.', 409, { errorCode: 'EMAIL_TAKEN' }),
  ])("takes the code from Nest's errorCode (%#)", async (exception) => {
    expect(lines(await thrown(exception))).toEqual(['EMAIL_TAKEN null Taken.']);
  });

  it("points to each field that fails a route's schema", async () => {
    expect(lines(await planOf('/zod/plan', { email: 'x', lines: [{ 'a.b': 0 }] }))).toEqual([
      'bad_request /email Invalid email address',
      'bad_request /lines/0/a.b Too small: expected number to be >=1',
    ]);
    expect((await planOf('/page/plan?size=10')).validation).toMatchObject([{ path: '/size' }]);
  });

  it("says what a pipe's exceptionFactory says, and no more", async () => {
    expect(lines(await planOf('/translated/plan', { email: 'x' }))).toEqual([
      `${U} /email invalide`,
      `${U} /password invalide`,
    ]);
    expect(lines(await planOf('/terse/plan', { email: 'x' }))).toEqual(['bad_request null No.']);
  });

  it('says what an exception filter says, and no more', async () => {
    const plan = await planOf('/filtered/plan');
    expect(lines(plan)).toEqual(['E17 null Try later.']);
    expect(plan.validation[0]!.details).toEqual((await lab.http.post('/filtered')).body);
    expect(JSON.stringify(plan)).not.toMatch(/Shard|grace/);
  });

  it('echoes no credential, and keeps the messages about them', async () => {
    const body = { email: 'ada@example.com', password: 'hunter2!', pin: 'abc' };
    const [raw, echo] = [await planOf('/raw/plan', body), await planOf('/echo/plan', body)];
    expect(lines(raw)).toEqual([
      'bad_request /password password must be longer than or equal to 20 characters',
    ]);
    expect(JSON.stringify(raw)).not.toContain('hunter2');
    expect(lines(echo)).toEqual(['bad_request /password too short', 'bad_request /pin (hidden) is wrong']);
    expect(echo.validation[0]!.details).toEqual({
      message: '(hidden) is a known password.',
      errors: { password: 'too short', pin: '(hidden) is wrong' },
      received: { $hidden: true },
      hash: '(hidden)',
    });
  });

  it('stays small however large the body is', async () => {
    const errors = Array.from({ length: 5000 }, (_, at) => ({ field: `f${at}`, message: 'x'.repeat(100) }));
    const { validation } = await thrown(new HttpException({ errors, dump: 'y'.repeat(1e6) }, 422));
    expect(validation).toHaveLength(100);
    expect(validation[0]!.details).toMatchObject({ errors: expect.arrayContaining([errors[0], '...']) });
    expect(JSON.stringify(validation.map(({ details }) => details ?? 0)).length).toBeLessThan(17_000);
  });

  it('is rendered once, and only if it adds something', async () => {
    const plan = await thrown(new HttpException({ errors: { a: 'bad', b: 'worse' }, retry: 3 }, 422));
    expect(renderPlan(plan).match(/details: .*/g)).toEqual([
      'details: {"errors":{"a":"bad","b":"worse"},"retry":3}',
    ]);
    expect(renderPlan(await thrown(new ConflictException('Taken.')))).not.toContain('details');
  });
});

describe('a stopped call that the handler turns into an answer of its own', () => {
  const failingWith = (status: number) => async (_db, plan) => {
    plan.warn({ code: 'private', message: 'For those who may see it.' });
    await fetch(lab.url).catch(() => Promise.reject(new HttpException('Upstream says no.', status)));
  };

  it.each([401, 403, 429])('is all that a plan says after a %i', async (status) => {
    expect((await lab.preview(failingWith(status))).validation).toMatchObject([
      { code: 'undeclared_effect' },
    ]);
  });

  it.each([
    [409, ['undeclared_effect', 'conflict']],
    [500, ['undeclared_effect']],
  ])('is the first blocker after a %i', async (status, codes) => {
    expect(blockers(await lab.preview(failingWith(status)))).toEqual(codes);
  });

  it('is named when authorize denies for it', async () => {
    expect((await lab.http.post('/remote/plan').expect(403)).body).toMatchObject({
      detail: expect.stringContaining('undeclared_effect'),
      repair: expect.stringContaining('@Source'),
    });
  });

  it('is the answer of an execution too', async () => {
    const plan = await lab.preview(() => {});
    lab.use(failingWith(401));
    const { body } = await lab.execute(plan).expect(409);
    expect(body).toMatchObject({ code: 'plan_diverged', repair: expect.stringContaining('@Effect()') });
  });
});
