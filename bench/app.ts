import { randomBytes } from 'node:crypto';
import { Controller, HttpCode, type INestApplication, Module, Post, Query } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import { Plannable, PlannableModule } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import type { TestDatabase } from 'nestjs-plannable/testing';
import { Client } from './client.js';
import { type DiffGroup, dryRun } from './dry-run.js';
import { ENTITIES } from './entities.js';
import type { Workload } from './workloads.js';

/** As many rows of a group as a plan's answer holds. */
const FIRST_ROWS = 20;

/** More than the clients of any comparison, so that none waits for a connection. */
const POOL_SIZE = 20;

@Controller('work')
class WorkController {
  workload!: Workload;

  constructor(private readonly dataSource: DataSource) {}

  @Post()
  @HttpCode(200)
  @Plannable({ show: ENTITIES })
  async run(): Promise<object> {
    await this.dataSource.transaction(this.workload.handle);
    return { done: true };
  }

  @Post('dry-run')
  @HttpCode(200)
  async dryRun(@Query('rows') rows?: string): Promise<DiffGroup[]> {
    const groups = await dryRun(this.dataSource, this.workload);
    return rows === 'all'
      ? groups
      : groups.map((group) => ({ ...group, rows: group.rows.slice(0, FIRST_ROWS) }));
  }
}

@Module({ controllers: [WorkController] })
class BenchModule {}

/** Serves one workload at a time: `POST /work`, `/work/plan` and `/work/dry-run`. */
export interface BenchApp {
  readonly nest: INestApplication;
  readonly client: Client;
  readonly serverVersion: string;
  /** Serves this workload from now on, on freshly seeded tables. */
  load(workload: Workload): Promise<void>;
  /** Clears dead rows, so that neither side pays for those that the other left. */
  vacuum(): Promise<void>;
  close(): Promise<void>;
}

export async function startApp(database: TestDatabase['options']): Promise<BenchApp> {
  const imports = [
    TypeOrmModule.forRoot({
      poolSize: POOL_SIZE,
      ...database,
      entities: ENTITIES,
      synchronize: true,
      retryAttempts: 1,
    }),
    PlannableModule.forRoot({ secret: randomBytes(32).toString('hex'), caller: () => 'bench' }),
  ];
  const app = await NestFactory.create(
    { module: BenchModule, imports },
    { logger: ['error', 'warn'], abortOnError: false },
  );
  await app.listen(0, '127.0.0.1');

  const dataSource = app.get(DataSource);
  const tables = dataSource.entityMetadatas.map(({ tableName }) => tableName).join(', ');
  const client = new Client(await app.getUrl());
  const [setting] = await dataSource.query<{ server_version: string }[]>('SHOW server_version');
  return {
    nest: app,
    client,
    serverVersion: setting!.server_version,
    async load(workload) {
      app.get(WorkController).workload = workload;
      await dataSource.query(`TRUNCATE ${tables} RESTART IDENTITY`);
      for (const statement of workload.seed) await dataSource.query(statement);
      await dataSource.query(`VACUUM ANALYZE ${tables}`);
    },
    vacuum: () => dataSource.query(`VACUUM (TRUNCATE false) ${tables}`),
    close() {
      client.close();
      return app.close();
    },
  };
}
