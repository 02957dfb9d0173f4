import type { INestApplication } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import fc from 'fast-check';
import { startEmbeddedDatabase, verifyOperation, type TestDatabase } from 'nestjs-plannable/testing';
import { AppModule, Member, Team } from './app.js';
import { expectTeamToCloseAsPlanned } from './close-team.js';

let database: TestDatabase;
let app: INestApplication;

beforeAll(async () => {
  database = await startEmbeddedDatabase();
  const module = await Test.createTestingModule({ imports: [AppModule.on(database.options)] }).compile();
  app = module.createNestApplication();
  await app.listen(0, '127.0.0.1');
});

afterAll(async () => {
  await app?.close();
  await database?.close();
});

it('previews without writing, then executes once', () => expectTeamToCloseAsPlanned(app));

it('keeps every law on generated states', async () => {
  const verification = await verifyOperation({
    app,
    state: fc.array(fc.emailAddress(), { minLength: 1, maxLength: 3 }),
    arrange: async (manager, emails) => {
      await manager.query(`INSERT INTO team (id, name) VALUES (7, 'Linkers')`);
      const team = await manager.findOneByOrFail(Team, { id: 7 });
      await manager.save(
        Member,
        emails.map((email) => ({ email, remark: 'off the record', team })),
      );
    },
    request: () => ({ method: 'DELETE', path: '/teams/7', headers: { authorization: 'ada' } }),
    otherCaller: { authorization: 'grace' },
    numRuns: 3,
    seed: 1,
  });
  expect(verification).toEqual({ cases: 3, executable: 3, changing: 3 });
});
