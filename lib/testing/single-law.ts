import type { EntityManager } from 'typeorm';
import { check, prepare } from './check-case.js';
import type { Credentials, OperationRequest } from './doors.js';
import { LAWS, type LawName } from './laws.js';
import { Rig, type RigOptions } from './rig.js';

export interface Example extends RigOptions {
  readonly arrange?: (manager: EntityManager) => unknown;
  readonly request: OperationRequest;
  readonly otherCaller?: Credentials;
}

/** These say nothing about a plan that cannot be executed. */
const NEED_A_READY_PLAN: readonly LawName[] = [
  'planEqualsExecution',
  'executionEqualsDirectCall',
  'stalePlanIsRefused',
  'secondExecuteDoesNothing',
  'otherCallerIsRefused',
];

/** Each law by itself, for one example: `await laws.previewLeavesNoTrace({ app, request })`. */
export const laws = Object.fromEntries(
  (Object.keys(LAWS) as LawName[]).map((law) => [law, (example: Example) => checkExample(law, example)]),
) as Readonly<Record<LawName, (example: Example) => Promise<void>>>;

function checkExample(law: LawName, example: Example): Promise<void> {
  const { arrange, request, otherCaller } = example;
  return Rig.use(example, async (rig) => {
    if (law === 'otherCallerIsRefused' && otherCaller === undefined)
      throw new Error(`${law} needs the otherCaller option.`);
    const trial = await prepare(rig, arrange, { request, otherCaller, choice: 0 });
    await check(trial, [law]);
    const { step, script } = await trial.preview();
    if (!script && NEED_A_READY_PLAN.includes(law)) {
      throw new Error(
        `The example is vacuous: ${law} needs an executable plan, and the preview gave ${JSON.stringify(step.result)}.`,
      );
    }
    if (law === 'stalePlanIsRefused' && !(await trial.staleAttempt()))
      throw new Error(
        `The example is vacuous: ${law} needs a plan that reads, updates or deletes a stored row.`,
      );
  });
}
