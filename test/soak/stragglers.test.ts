import { Injectable } from '@nestjs/common';
import { Effect } from 'nestjs-plannable';
import pg from 'pg';
import { hasServer } from '../support/database.js';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';
import { until } from '../support/until.js';

const calls = [];
let beforeCharge;

@Injectable()
class Payments {
  @Effect({ inline: { placeholder: () => ({ id: 'ch_preview' }), compensate: 'refund' } })
  async charge() {
    await beforeCharge();
    calls.push('charge');
    return { id: 'ch_real' };
  }

  async refund(_key: string, charge) {
    calls.push(`refund ${charge?.id}`);
  }
}

(hasServer ? describe : describe.skip)(
  'a request that outlasts the compensation of its plan (needs a server)',
  () => {
    let lab: Lab;
    let admin: pg.Client;
    beforeAll(async () => {
      lab = await startScriptedApp({
        providers: [Payments],
        options: { delivery: { pollInterval: 20, lease: 300 } },
      });
      admin = new pg.Client(lab.database.options.url);
      await admin.connect();
    });
    afterAll(async () => {
      await admin.end();
      await lab.close();
    });
    beforeEach(() => void (calls.length = 0));

    const rows = async (sql, values = []) => (await admin.query(sql, values)).rows;
    const settled = () =>
      until(
        async () =>
          (
            await rows(
              `SELECT plan_id FROM plannable.intent UNION SELECT plan_id FROM plannable.outbox WHERE state = 'pending'`,
            )
          ).length === 0,
      );

    it('has a call that lands after its compensation compensated again', async () => {
      const plan = await lab.preview(() => lab.app.get(Payments).charge());
      beforeCharge = async () => {
        await rows(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE datname = current_database() AND state = 'idle in transaction' AND backend_xid IS NOT NULL
          AND pid IN (SELECT pid FROM pg_locks WHERE relation = 'plannable.outcome'::regclass) AND query !~ 'plannable.intent'`);
        await settled();
      };
      expect((await lab.execute(plan)).body.code).toBe('plan_failed');
      await settled();
      expect(calls).toEqual(['refund undefined', 'charge', 'refund ch_real']);
    });

    it('leaves no intent for ever if it declares one and dies', async () => {
      const plan = await lab.preview(() => lab.app.get(Payments).charge());
      let intent;
      beforeCharge = async () => {
        [intent] = await rows('TABLE plannable.intent');
        throw new Error('declined');
      };
      await lab.execute(plan).expect(500);
      await settled();
      await rows('INSERT INTO plannable.intent VALUES ($1, 1, now(), $2)', [
        plan.plan_id,
        intent.compensations,
      ]);
      await settled();
      expect(calls).toEqual(['refund undefined']);
    });
  },
);
