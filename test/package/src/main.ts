import { NestFactory } from '@nestjs/core';
import { startEmbeddedDatabase } from 'nestjs-plannable/testing';
import { AppModule } from './app.js';
import { CHECKS } from './checks.js';
import { expectLibraryToWork, expectSameExports } from './commonjs-library.js';
import { createAdapter, options } from './platform.js';

async function main(): Promise<void> {
  const database = await startEmbeddedDatabase();
  const app = await NestFactory.create(AppModule.on(database.options), createAdapter(), {
    ...options,
    logger: ['error', 'warn'],
  });
  await app.listen(0, '127.0.0.1');
  for (const [name, check] of Object.entries(CHECKS)) {
    await check(app);
    console.log(`ok: ${name}`);
  }
  await app.close();

  expectSameExports();
  await expectLibraryToWork(database.options);
  console.log('ok: works with a CommonJS library');
  await database.close();
}

// Node also exits when a promise can never settle, which must not count as a pass.
process.exitCode = 1;
void main().then(() => (process.exitCode = 0));
