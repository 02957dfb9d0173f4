import {
  Body,
  Controller,
  DefaultValuePipe,
  Param,
  ParseArrayPipe,
  ParseBoolPipe,
  ParseIntPipe,
  Post,
  Put,
  Query,
  Req,
  UseGuards,
  Version,
  VersioningType,
} from '@nestjs/common';
import { Expose, Type } from 'class-transformer';
import * as is from 'class-validator';
import { Plannable } from 'nestjs-plannable';
import * as entry from 'nestjs-plannable/mcp';
import { NameGuard, startApp } from '../support/app.js';
import { connect } from './connect.js';

const { PlannableMcpModule } = entry;

class Line {
  @is.Matches(/^[A-Z]+$/) sku: string;
  @is.IsInt() @is.Min(1) @is.Max(9) quantity: number;
  @is.IsOptional() @is.ValidateNested() @Type(() => Line) gift: object;
}

class Order {
  @is.IsEmail() @Expose({ name: 'e_mail' }) email: string;
  @is.IsOptional() @is.Length(2, 5) @is.IsHexColor() colour: string;
  @is.IsUUID('4', { each: true }) @is.ArrayUnique() tags: string[];
  @is.IsBoolean() urgent: boolean = false;
  @is.ArrayNotEmpty() @is.ValidateNested({ each: true }) @Type(() => Line) lines: Line[];
}

@Controller('orders')
@UseGuards(NameGuard)
class OrdersController {
  @Put(':id{/:part}')
  @Plannable({ operation: 'save' })
  save(
    @Param('id', ParseIntPipe) id: number,
    @Query('force', ParseBoolPipe) _force: boolean,
    @Query('id', new DefaultValuePipe(1), ParseIntPipe) _other: number,
    @Body() _order: Order,
    @Req() { params },
  ) {
    return { ...params, id };
  }

  @Post()
  @Version('1')
  @Plannable({ operation: 'add_one' })
  addOne(@Body('note') _note: string) {}

  @Post()
  @Version('2')
  @Plannable({ operation: 'add_many' })
  addMany(@Body(new ParseArrayPipe({ items: Number })) _amounts: number[]) {}
}

async function withAgent(configure, path: string, use) {
  const app = await startApp({
    controllers: [OrdersController],
    imports: [PlannableMcpModule.forRoot()],
    configure,
  });
  try {
    const agent = await connect(app.url + path, 'ada');
    await use(agent);
    await agent.client.close();
  } finally {
    await app.close();
  }
}

it('the entry point exports the module and nothing else', () => {
  expect(Object.keys(entry)).toEqual(['PlannableMcpModule']);
});

it('input schemas come from route params, the query and the DTO, each in its own place', () =>
  withAgent(undefined, '/mcp', async ({ client }) => {
    const [save, addOne, addMany] = (await client.listTools()).tools.map(({ inputSchema }) => inputSchema);
    const line = {
      type: 'object',
      properties: {
        sku: { type: 'string', pattern: '^[A-Z]+$' },
        quantity: { type: 'integer', minimum: 1, maximum: 9 },
        gift: { type: 'object', properties: {} },
      },
      required: ['sku', 'quantity'],
    };
    expect(save).toEqual({
      type: 'object',
      additionalProperties: false,
      required: ['params', 'query', 'body'],
      properties: {
        params: {
          type: 'object',
          properties: { id: { type: 'integer' }, part: { type: 'string' } },
          required: ['id'],
        },
        query: {
          type: 'object',
          properties: { force: { type: 'boolean' }, id: { type: 'integer' } },
          required: ['force'],
        },
        body: {
          type: 'object',
          required: ['e_mail', 'tags', 'lines'],
          properties: {
            e_mail: { type: 'string', format: 'email' },
            colour: { type: 'string', minLength: 2, maxLength: 5, description: 'Must pass: isHexColor.' },
            tags: { type: 'array', items: { type: 'string', format: 'uuid' }, uniqueItems: true },
            urgent: { type: 'boolean' },
            lines: { type: 'array', items: line, minItems: 1 },
          },
        },
      },
    });
    expect(addOne.properties).toEqual({ body: { type: 'object', properties: { note: { type: 'string' } } } });
    expect(addMany.properties).toEqual({ body: { type: 'array', items: { type: 'number' } } });
  }));

it.each([
  { type: VersioningType.URI },
  { type: VersioningType.HEADER, header: 'X-Version' },
  { type: VersioningType.MEDIA_TYPE, key: 'v=' },
])('each tool reaches its own version of a route, under %j', (versioning) =>
  withAgent(
    (app) => app.enableVersioning(versioning),
    '/mcp',
    async ({ call }) => {
      for (const [operation, body] of [
        ['add_one', { note: 'a' }],
        ['add_many', [1]],
      ] as const) {
        const { data } = await call(`plan_${operation}`, { body });
        expect(data).toMatchObject({ operation, status: 'ready' });
        expect((await call('execute_plan', { plan_id: data.plan_id })).data.result.status).toBe(201);
      }
    },
  ),
);

it("a parameter of the global prefix keeps the value in the endpoint's own URL", () =>
  withAgent(
    (app) => app.setGlobalPrefix(':tenant'),
    '/acme/mcp',
    async ({ call }) => {
      const query = { force: true };
      const { plan_id } = (await call('plan_save', { params: { id: 7 }, query })).data;
      expect((await call('execute_plan', { plan_id })).data.result.body).toEqual({ tenant: 'acme', id: 7 });
      expect((await call('plan_save', { params: { id: 7, tenant: 'other' }, query })).data.path).toBe(
        '/params/tenant',
      );
    },
  ));

it('a path that the app already serves, or an origin that is not one, fails at start-up', async () => {
  const imports = [PlannableMcpModule.forRoot({ path: 'orders' })];
  await expect(startApp({ controllers: [OrdersController], imports })).rejects.toThrow(
    'collides with the MCP endpoint',
  );
  expect(() => PlannableMcpModule.forRoot({ allowedOrigins: ['*'] })).toThrow('is not an origin');
});
