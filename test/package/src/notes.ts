import { Controller, Get, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { InjectDataSource, TypeOrmModule } from '@nestjs/typeorm';
import { Plannable, PlannableModule } from 'nestjs-plannable';
import { Column, DataSource, Entity, PrimaryGeneratedColumn } from 'typeorm';
import { createAdapter } from './platform.js';

/** What an optional package adds to the app. This file imports none, so that it also runs without them. */
interface Extras {
  readonly exclude?: PropertyDecorator;
  readonly connected?: (dataSource: DataSource) => void;
  readonly transaction?: (work: () => Promise<unknown>, onCommit: () => void) => Promise<unknown>;
}

/** Serves an app on the database at `DATABASE_URL`, and sends its address to the parent process. */
export async function serveNotes({ exclude = () => {}, connected, transaction }: Extras): Promise<void> {
  let hooks = 0;

  @Entity('note')
  class Note {
    @PrimaryGeneratedColumn() id!: number;
    @Column() text!: string;
    @Column() @exclude remark!: string;
  }

  @Controller('notes')
  class NotesController {
    constructor(@InjectDataSource() private readonly dataSource: DataSource) {}

    @Post()
    @Plannable({ operation: 'add_note', show: [Note] })
    async add(): Promise<void> {
      const save = () => this.dataSource.manager.save(Note, { text: 'hello', remark: 'off the record' });
      await (transaction ? transaction(save, () => hooks++) : save());
    }

    @Get()
    async count(): Promise<object> {
      return { notes: await this.dataSource.manager.count(Note), hooks };
    }
  }

  @Module({
    imports: [
      TypeOrmModule.forRootAsync({
        useFactory: () => ({
          type: 'postgres',
          url: process.env.DATABASE_URL,
          poolSize: 1,
          entities: [Note],
          dropSchema: true,
          synchronize: true,
          retryAttempts: 0,
        }),
        dataSourceFactory: async (options) => {
          const dataSource = new DataSource(options!);
          connected?.(dataSource);
          return dataSource;
        },
      }),
      PlannableModule.forRoot({ secret: 'a test secret that is long enough to pass', caller: () => 'ada' }),
    ],
    controllers: [NotesController],
  })
  class NotesModule {}

  const app = await NestFactory.create(NotesModule, createAdapter(), { logger: ['error', 'warn'] });
  await app.listen(0, '127.0.0.1').catch((error: unknown) => {
    // Left uncaught, the error would come after its line of source, which in a minified bundle is megabytes long.
    console.error(error);
    process.exit(1);
  });
  process.send!(await app.getUrl());
}
