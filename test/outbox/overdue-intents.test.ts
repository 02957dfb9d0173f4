import { describeOnServer, gate } from '../support/letters-app.js';
import { until } from '../support/until.js';
import { useSenders } from './senders-app.js';

describeOnServer('an execution that outlasts its intent', () => {
  const start = useSenders();
  const take = { type: 'charge', inline: { placeholder: () => undefined, compensate: 'undo' } };

  it('is waited for on no connection, holds up no other intent, and commits', async () => {
    const [app, held] = [await start({ Billing: { take, undo: null } }, { lease: 60 }), gate()];
    const [plan, abandoned] = [await app.plan(['Billing.take(1)']), await app.plan(['Billing.take(1)'])];
    const { database } = (await app.runtime()).services;
    app.onCall = (argument) => argument === '1' && held.wait();
    const answer = app.execute(plan).then();
    await held.reached();
    try {
      const dueTimes = new Set<number>();
      await until(async () => {
        const [{ due_at, waiting }] = await app.dataSource.query(`
          SELECT due_at, (SELECT count(*)::int FROM pg_stat_activity
            WHERE datname = current_database() AND wait_event_type = 'Lock') AS waiting FROM plannable.intent`);
        expect(waiting).toBeLessThanOrEqual(1);
        return dueTimes.add(due_at.getTime()).size > 4;
      });
      const compensation = { type: 'charge', target: 'Billing.undo', key: 'lost' };
      await database.intents.declare(abandoned.plan_id, [compensation], { joining: true });
      await until(() => app.calls.includes('Billing.undo(lost)'));
    } finally {
      held.open();
    }
    expect((await answer).status).toBe(200);
    expect(app.calls).toEqual(['Billing.take(1)', 'Billing.undo(lost)']);
  });
});
