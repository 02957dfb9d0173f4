import { type DynamicModule, Module } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import type { TestDatabase } from 'nestjs-plannable/testing';
import { CreateWorkspace1700000000000 } from './migrations/create-workspace.js';
import { RecordQuotaChanges1700000001000 } from './migrations/record-quota-changes.js';
import { PostgresNamingStrategy } from './postgres-naming.strategy.js';

@Module({})
export class DatabaseModule {
  static forRoot(options: TestDatabase['options']): DynamicModule {
    return {
      module: DatabaseModule,
      imports: [
        TypeOrmModule.forRoot({
          ...options,
          autoLoadEntities: true,
          namingStrategy: new PostgresNamingStrategy(),
          migrations: [CreateWorkspace1700000000000, RecordQuotaChanges1700000001000],
          migrationsRun: true,
          retryAttempts: 1,
        }),
      ],
    };
  }
}
