import { randomBytes } from 'node:crypto';
import type { DynamicModule, INestApplication } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import { PlannableModule } from 'nestjs-plannable';
import { PlannableMcpModule } from 'nestjs-plannable/mcp';
import type { TestDatabase } from 'nestjs-plannable/testing';
import { DataSource } from 'typeorm';
import { Client } from './client.js';
import { ENTITIES } from './entities.js';
import { WorkModule, WorkService } from './work.controller.js';
import type { Workload } from './workloads.js';

/** More than the clients of any comparison, so that none waits for a connection. */
const POOL_SIZE = 20;

/** One caller previews as fast as the machine allows. Its plans are counted as usual, and never refused. */
const QUOTA = { plans: 2 ** 30, bytes: 2 ** 50 };

/** Serves one workload at a time: `POST /work`, `/work/plan` and `/work/dry-run`. */
export interface BenchApp {
  readonly nest: INestApplication;
  readonly url: string;
  readonly database: TestDatabase['options'];
  readonly client: Client;
  readonly serverVersion: string;
  /** Serves this workload from now on, on freshly seeded tables. It may make tables of its own in the schema `scratch`. */
  load(workload: Workload): Promise<void>;
  /** Serves another handler on the same rows. */
  serve(workload: Workload): void;
  /** Clears dead rows, so that neither side pays for those that the other left. */
  vacuum(): Promise<void>;
  close(): Promise<void>;
}

export function libraryModules(): DynamicModule[] {
  return [
    PlannableModule.forRoot({ secret: randomBytes(32).toString('hex'), caller: () => 'bench', quota: QUOTA }),
    PlannableMcpModule.forRoot(),
  ];
}

export async function startApp(
  database: TestDatabase['options'],
  modules = libraryModules(),
): Promise<BenchApp> {
  const orm = TypeOrmModule.forRoot({
    poolSize: POOL_SIZE,
    ...database,
    entities: ENTITIES,
    synchronize: true,
    retryAttempts: 1,
  });
  const app = await NestFactory.create(
    { module: WorkModule, imports: [orm, ...modules] },
    { logger: ['error'], abortOnError: false },
  );
  await app.listen(0, '127.0.0.1');

  const dataSource = app.get(DataSource);
  const tables = dataSource.entityMetadatas.map(({ tableName }) => tableName).join(', ');
  const url = await app.getUrl();
  const client = new Client(url);
  const [setting] = await dataSource.query<{ server_version: string }[]>('SHOW server_version');
  const serve = (workload: Workload): void => void (app.get(WorkService).workload = workload);

  return {
    nest: app,
    url,
    database,
    client,
    serverVersion: setting!.server_version,
    serve,
    async load(workload) {
      serve(workload);
      await dataSource.query(`TRUNCATE ${tables} RESTART IDENTITY; DROP SCHEMA IF EXISTS scratch CASCADE`);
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
