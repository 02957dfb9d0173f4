import {
  Body,
  Controller,
  HttpException,
  Param,
  ParseArrayPipe,
  ParseIntPipe,
  Post,
  UseGuards,
  ValidationPipe,
} from '@nestjs/common';
import { Type } from 'class-transformer';
import { IsEmail, IsInt, Min, ValidateNested } from 'class-validator';
import { Plannable } from 'nestjs-plannable';
import request from 'supertest';
import { Book, entities, SEED } from '../support/books-and-shelves.js';
import { NameGuard } from '../support/app.js';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';

class Line {
  @IsInt() @Min(1) quantity: number;
}

class Order {
  @IsEmail() email: string;
  @ValidateNested() @Type(() => Line) lines: Line[];
}

@Controller()
@UseGuards(NameGuard)
class OrdersController {
  @Post('orders/:id')
  @Plannable()
  order(
    @Param('id', ParseIntPipe) _id: number,
    @Body(new ValidationPipe({ whitelist: true, forbidNonWhitelisted: true })) _order: Order,
  ) {}

  @Post('quiet')
  @Plannable()
  quiet(@Body(new ValidationPipe({ disableErrorMessages: true })) _order: Order) {}

  @Post('lines')
  @Plannable()
  lines(@Body(new ParseArrayPipe({ items: Line })) _lines: Line[]) {}

  @Post('all-lines')
  @Plannable()
  allLines(@Body(new ParseArrayPipe({ items: Line, stopAtFirstError: false })) _lines: Line[]) {}
}

let lab: Lab;
const issuesOf = async (url, body) => (await lab.http.post(url).send(body).expect(200)).body.validation;

beforeAll(async () => {
  lab = await startScriptedApp({ entities, controllers: [OrdersController] });
  await lab.reset(SEED);
});
afterAll(() => lab.close());

it.each([
  [404, 'Nothing here.', 'not_found'],
  [422, { message: 'Nothing here.' }, 'unprocessable_entity'],
  [409, { code: 'seat_taken', message: 'Nothing here.' }, 'seat_taken'],
])('makes a blocked plan of a %i, and stores nothing', async (status, body, code) => {
  const plan = await lab.preview(() => Promise.reject(new HttpException(body, status)));
  expect(plan).toMatchObject({
    status: 'blocked',
    executable: false,
    plan_id: null,
    links: null,
    expires_at: null,
  });
  const { body: details } = await lab.http.post('/run').expect(status);
  expect(plan.validation).toEqual([
    {
      severity: 'error',
      code,
      path: null,
      message: 'Nothing here.',
      blocks_execution: true,
      repair: null,
      details,
    },
  ]);
  expect(await lab.dataSource.query('SELECT id FROM plannable.plan')).toEqual([]);
});

it('gives one issue per field, with a JSON Pointer', async () => {
  const issues = await issuesOf('/orders/1/plan', {
    email: 'x',
    'a/b~': 1,
    lines: [{ quantity: 1 }, { quantity: 0.5 }],
  });
  expect(Object.fromEntries(issues.map(({ path, message }) => [path, message]))).toEqual({
    '/a~1b~0': 'property a/b~ should not exist',
    '/email': 'email must be an email',
    '/lines/1/quantity': 'quantity must not be less than 1; quantity must be an integer number',
  });
  expect(issues).toHaveLength(3);
});

it.each([
  ['/lines/plan', ['/1/quantity']],
  ['/all-lines/plan', ['/1/quantity', '/2/quantity']],
])('points into a body that is an array, at %s', async (url, paths) => {
  const issues = await issuesOf(url, [{ quantity: 1 }, { quantity: 0 }, { quantity: 0 }]);
  expect(issues.map(({ path }) => path)).toEqual(paths);
});

it('keeps to itself the messages that the app has switched off', async () => {
  expect(await issuesOf('/quiet/plan', { email: 'x' })).toMatchObject([
    { path: null, message: 'Bad Request' },
  ]);
});

it("blocks on a parameter's pipe", async () => {
  expect(await issuesOf('/orders/x/plan', { email: 'a@example.com' })).toMatchObject([
    { code: 'bad_request', message: expect.stringContaining('numeric string') },
  ]);
});

it('blocks on a constraint that ends the handler', async () => {
  const plan = await lab.preview((db) => db.manager.insert(Book, { title: 'Lost', shelfId: 9 }));
  expect(blockers(plan)).toEqual(['foreign_key_violation']);
});

it.each([401, 403])("passes a handler's %i through, with no plan", async (status) => {
  await lab.direct(() => Promise.reject(new HttpException({ why: 'no' }, status))).expect(status);
  await lab.http.post('/run/plan').expect(status, { why: 'no' }).expect('cache-control', 'no-store');
});

it("passes a guard's refusal through", async () => {
  await request(lab.url).post('/run/plan').expect(401, { message: 'Unauthorized', statusCode: 401 });
});

it('answers any other failure with a 500', async () => {
  await lab.direct(() => Promise.reject(new Error('private detail'))).expect(500);
  const { body, text } = await lab.http.post('/run/plan').expect(500);
  expect(body.code).toBe('preview_failed');
  expect(text).not.toContain('private');
});
