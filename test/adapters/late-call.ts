import { currentScope } from '../../lib/scope/context.js';
import type { Lab } from '../support/scripted-app.js';

/**
 * Executes a handler that makes a call after its plan is complete and before the outcome is known, and returns how
 * that call settled. An execution that is not to commit diverges from its plan.
 */
export async function callLate(lab: Lab, call: () => Promise<unknown>, { commits }: { commits: boolean }) {
  let settled: Promise<PromiseSettledResult<unknown>[]> | undefined;
  const plan = await lab.preview(async (db, { mode }) => {
    if (mode === 'preview') return;
    const scope = currentScope()!;
    const close = scope.session.close.bind(scope.session);
    scope.session.close = () => {
      close();
      settled ??= Promise.allSettled([scope.enter(call)]);
    };
    if (!commits) await db.query('CREATE TABLE unplanned ()').catch(() => {});
  });
  await lab.execute(plan).expect(commits ? 200 : 409);
  return (await settled!)[0];
}
