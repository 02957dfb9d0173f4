import { dump } from '../support/dump.js';
import type { Handler, Lab } from '../support/scripted-app.js';

/** A statement with its parameters, or several to run in one transaction. */
export type Step = string | [text: string, ...values: unknown[]] | { transaction: Step[] };

async function outcomeOf(runner, step: Step) {
  try {
    if (typeof step === 'object' && 'transaction' in step) {
      await runner.startTransaction();
      const outcomes = [];
      for (const inner of step.transaction) outcomes.push(await outcomeOf(runner, inner));
      const failure = await runner.commitTransaction().catch(async (error) => {
        await runner.rollbackTransaction();
        return errorOf(error);
      });
      return [...outcomes, failure ?? 'committed'];
    }
    const [text, ...values] = typeof step === 'string' ? [step] : step;
    const { records, affected } = await runner.query(text, values, true);
    return { rows: records, count: affected };
  } catch (error) {
    return errorOf(error);
  }
}

function errorOf({ code, constraint, table, column }) {
  return { code, constraint, table, column };
}

/** A handler that runs the steps, catches their errors, and keeps what it saw in each mode. */
export function script(steps: Step[]) {
  const seen: Record<string, unknown[]> = {};
  const handler: Handler = async (dataSource, plan) => {
    const runner = dataSource.createQueryRunner();
    seen[plan.mode] = [];
    for (const step of steps) seen[plan.mode].push(await outcomeOf(runner, step));
    await runner.release();
  };
  return { handler, seen };
}

/**
 * Previews and executes the steps, then runs them directly on a fresh copy. All three runs must see the same,
 * and the last two must leave the same rows.
 */
export async function expectAgreement(lab: Lab, schema: string, steps: Step[]) {
  const { handler, seen } = script(steps);
  await lab.reset(schema);
  await lab.direct(handler).expect(201);
  const { tables } = await dump(lab.dataSource);

  await lab.reset(schema);
  const plan = await lab.preview(handler);
  expect(plan.validation.filter((issue) => issue.blocks_execution)).toEqual([]);
  expect(seen.preview).toEqual(seen.direct);
  const { body } = await lab.execute(plan);
  expect(body).toMatchObject({ mode: 'execute' });
  expect(seen.execute).toEqual(seen.direct);
  expect((await dump(lab.dataSource)).tables).toEqual(tables);
  return { plan, outcomes: seen.direct };
}

/** The error code of each outcome, or `ok`. */
export function codes(outcomes): string[] {
  return outcomes
    .flat(Infinity)
    .map((outcome) => (typeof outcome === 'string' ? outcome : (outcome.code ?? 'ok')));
}
