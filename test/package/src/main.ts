import { NestFactory } from '@nestjs/core';
import { startEmbeddedDatabase } from 'nestjs-plannable/testing';
import { AppModule } from './app.js';
import { expectTeamToCloseAsPlanned } from './close-team.js';

async function main(): Promise<void> {
  const database = await startEmbeddedDatabase();
  const app = await NestFactory.create(AppModule.on(database.options), { logger: ['error', 'warn'] });
  await app.listen(0, '127.0.0.1');
  await expectTeamToCloseAsPlanned(app);
  await app.close();
  await database.close();
  console.log('Previewed and executed.');
}

// Node also exits when a promise can never settle, which must not count as a pass.
process.exitCode = 1;
void main().then(() => (process.exitCode = 0));
