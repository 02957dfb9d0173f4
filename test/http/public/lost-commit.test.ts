import request from 'supertest';
import { startProxy } from '../../soak/proxy.js';
import { createDatabase, hasServer } from '../../support/database.js';
import { startAccountsApp } from './accounts-app.js';

(hasServer ? describe : describe.skip)('when the answer to COMMIT is lost (needs a server)', () => {
  it('the execute that committed still gets the result', async () => {
    const database = await createDatabase();
    const cuts = [];
    // With this draw, the proxy cuts at a COMMIT and nowhere else, and lets the COMMIT arrive.
    const proxy = await startProxy(database.options.url, () => 0.01, {
      add: (cut) => (proxy.faulty = cuts.push(cut) === 0),
    });
    const app = await startAccountsApp({ database, orm: { url: proxy.url } });
    try {
      const { body: plan } = await request(app.url).post('/sign-up/plan').send({ email: 'ada' });
      proxy.faulty = true;
      const { body } = await request(app.url).post(plan.links.execute).expect(200);
      expect([cuts, body.result.body]).toEqual([
        ["cut after an execution's COMMIT"],
        { id: 1, session: 'session-of-ada' },
      ]);
    } finally {
      await app.close();
      proxy.close();
      await database.close();
    }
  });
});
