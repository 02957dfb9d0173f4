import type { INestApplication } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { startEmbeddedDatabase, type TestDatabase } from 'nestjs-plannable/testing';
import { AppModule } from './app.js';
import { CHECKS } from './checks.js';
import { createAdapter } from './platform.js';

let database: TestDatabase;
let app: INestApplication;

beforeAll(async () => {
  database = await startEmbeddedDatabase();
  const module = await Test.createTestingModule({ imports: [AppModule.on(database.options)] }).compile();
  app = module.createNestApplication(createAdapter());
  await app.listen(0, '127.0.0.1');
}, 120_000);

afterAll(async () => {
  await app?.close();
  await database?.close();
});

it.each(Object.keys(CHECKS))('%s', (name) => expect(CHECKS[name]!(app)).resolves.toBeUndefined(), 120_000);
