import {
  BadRequestException,
  Body,
  Controller,
  Delete,
  Get,
  Inject,
  Injectable,
  Param,
  Post,
  Query,
  UseGuards,
} from '@nestjs/common';
import {
  ApiBearerAuth,
  ApiExcludeEndpoint,
  ApiForbiddenResponse,
  ApiHeader,
  ApiOperation,
  ApiProperty,
  DocumentBuilder,
  SwaggerModule,
} from '@nestjs/swagger';
import { Effect, Plannable, when } from 'nestjs-plannable';
import { Column, DataSource, Entity, PrimaryGeneratedColumn } from 'typeorm';
import { NameGuard, startApp, type AppSetup } from '../support/app.js';

@Entity()
class Item {
  @PrimaryGeneratedColumn() id!: number;
  @Column('text') name!: string;
}

/** Named as one of the library's own types is. */
class Plan {
  @ApiProperty() name!: string;
  @ApiProperty() copies!: number;
}

@Injectable()
class Mailer {
  @Effect({ type: 'mail', describe: (to: string) => ({ to }) })
  async send(_to: string): Promise<void> {}
}

@Controller('items')
@UseGuards(NameGuard)
@ApiBearerAuth()
class ItemsController {
  constructor(
    @Inject(DataSource) private readonly dataSource: DataSource,
    @Inject(Mailer) private readonly mailer: Mailer,
  ) {}

  @Get()
  list() {
    return this.dataSource.manager.find(Item, { order: { id: 'ASC' } });
  }

  @Post()
  @Plannable({ show: [Item], approval: when.moreRowsThan(25) })
  async add(@Body() { name, copies }: Plan) {
    if (!name) throw new BadRequestException('It needs a name.');
    await this.dataSource.manager.insert(
      Item,
      Array.from({ length: copies }, () => ({ name })),
    );
    for (let at = 0; at < copies; at++) await this.mailer.send(`buyer ${at}`);
    return { copies };
  }

  @Post(':id/name')
  @Plannable({ show: [Item] })
  @ApiOperation({ summary: 'Rename an item' })
  @ApiHeader({ name: 'idempotency-key', required: true })
  @ApiForbiddenResponse({ description: 'Not yours' })
  async rename(@Param('id') id: number, @Query('to') to: string) {
    const item = await this.dataSource.manager.findOneByOrFail(Item, { id });
    await this.dataSource.manager.update(Item, item.id, { name: to });
  }

  @Delete()
  @Plannable()
  @ApiExcludeEndpoint()
  clear() {}
}

export function startDocumentedApp(setup: AppSetup = {}) {
  return startApp({
    entities: [Item],
    controllers: [ItemsController],
    providers: [Mailer],
    ...setup,
    options: { canApprove: ({ user }) => user.id === 'boss', canReserve: () => true, ...setup.options },
  });
}

export function ownDocument(app, { openapi = '3.0.0', ...options }: Record<string, unknown> = {}) {
  const config = new DocumentBuilder()
    .setOpenAPIVersion(openapi as string)
    .addBearerAuth()
    .build();
  return SwaggerModule.createDocument(app, config, options);
}
