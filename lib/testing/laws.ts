import type { Mismatch } from '../plan/compare/compare.js';
import { isRecord } from '../plan/json.js';
import type { Execution, Plan } from '../plan/plan.js';
import type { Problem } from '../plan/problem.js';
import { describeMismatch } from './difference.js';
import { findLeak } from './leaks.js';
import type { Response } from './operation-client.js';
import { differingPaths } from './replies.js';
import type { TestCase } from './test-case.js';

/** Returns what went wrong, or undefined if the law holds or does not apply. */
type Law = (testCase: TestCase) => Promise<string | undefined>;

/** Direct calls to make before a value counts as fixed. Even a coin toss varies within so many. */
const REPEATS = 20;

/** In the order that they are checked, so that a fault is reported under the law nearest to its cause. */
export const LAWS = {
  /** A preview leaves no trace in tables, sequences or effects. */
  async previewLeavesNoTrace(testCase) {
    const trace = testCase.traceOf((await testCase.preview()).step, { sequences: true });
    return trace && `During the preview, ${trace}.`;
  },

  /** The plan's changes and effects equal the execution's log and the dump's difference. */
  async planEqualsExecution(testCase) {
    const { plan, inputs } = await testCase.preview();
    if (!inputs) return undefined;
    const [step] = await testCase.execution();
    if (codeOf(step.result) === 'plan_diverged')
      return explainDivergence(testCase, step.result.body as Problem);
    if (step.result.status !== 200) return undefined;
    const [mismatch] = await testCase.compare(inputs.capture, step);
    if (mismatch) return describeMismatch(mismatch, 'the execution');
    const [planned, logged] = [effectCounts(plan!), effectCounts(step.result.body as Execution)];
    return planned === logged
      ? undefined
      : `The plan lists the effects ${planned}, and the execution lists ${logged}.`;
  },

  /** A plan is executable exactly when execution succeeds. */
  async executableExactlyWhenItSucceeds(testCase) {
    const { step, plan, inputs } = await testCase.preview();
    const { result } = inputs ? (await testCase.execution())[0] : await testCase.direct();
    if (inputs)
      return result.status === 200
        ? undefined
        : `The plan was executable, and executing it gave ${quoted(result)}.`;
    if (result.status >= 400) return undefined;
    const refusal = plan
      ? `was blocked by ${JSON.stringify(plan.validation.filter((issue) => issue.blocks_execution))}`
      : `gave ${quoted(step.result)}`;
    return `The direct call succeeded, and the preview ${refusal}.`;
  },

  /** Executing a plan equals the direct call, where direct calls are allowed. */
  async executionEqualsDirectCall(testCase) {
    const { inputs } = await testCase.preview();
    const [executed] = inputs ? await testCase.execution() : [];
    if (executed?.result.status !== 200) return undefined;
    const direct = await testCase.direct();
    if (codeOf(direct.result) === 'plan_required') return undefined;
    if (direct.result.status >= 400)
      return `The execution succeeded, and the direct call gave ${quoted(direct.result)}.`;
    let inWorld = await testCase.compare(inputs!.capture, direct);
    const inReply = differingPaths((executed.result.body as Execution).result, direct.result);

    // What two direct calls disagree on is generated, and no fault of the plan.
    for (let repeat = 0; repeat < REPEATS && inWorld.length + inReply.size > 0; repeat++) {
      const again = await testCase.directAgain();
      const generated = new Set((await testCase.compare(testCase.capture(direct), again)).flatMap(placesOf));
      inWorld = inWorld.filter(
        (found) => placesOf(found).length === 0 || placesOf(found).some((place) => !generated.has(place)),
      );
      for (const path of differingPaths(direct.result, again.result).keys()) inReply.delete(path);
      if (inWorld.some((found) => placesOf(found).length === 0)) break;
    }
    if (inWorld[0]) return describeMismatch(inWorld[0], 'the direct call');
    const [path, values] = [...inReply][0] ?? [];
    return (
      path &&
      `The reply's ${path} is ${JSON.stringify(values![0])} in the execution, and ${JSON.stringify(values![1])} in the direct call.`
    );
  },

  /** After a change to a row that the plan read or writes, execute refuses and writes nothing. */
  async stalePlanIsRefused(testCase) {
    const attempt = await testCase.staleAttempt();
    if (!attempt) return undefined;
    const { change, step } = attempt;
    if (step.result.status < 400)
      return `After the preview, ${change}, and the plan was executed all the same.`;
    const trace = testCase.traceOf(step);
    return trace && `After the preview, ${change}. Execute refused, and yet ${trace}.`;
  },

  /** A second execute changes and sends nothing. */
  async secondExecuteDoesNothing(testCase) {
    const [first, repeat] = (await testCase.preview()).inputs ? await testCase.execution() : [];
    if (first?.result.status !== 200) return undefined;
    const trace = testCase.traceOf(repeat!, { sequences: true });
    if (trace) return `On the second execute, ${trace}.`;
    const expected = JSON.stringify({ ...(first.result.body as Execution), replayed: true });
    // A plan may remove the very caller who made it.
    const isSame =
      JSON.stringify(repeat!.result.body) === expected || [401, 403].includes(repeat!.result.status);
    return isSame
      ? undefined
      : `The second execute did not replay the first, and gave ${quoted(repeat!.result)}.`;
  },

  /** Another caller can neither read nor execute the plan. */
  async otherCallerIsRefused(testCase) {
    const { client, options } = testCase;
    const other = options.otherCaller;
    if (other === undefined || !(await testCase.preview()).inputs) return undefined;
    const plan = (await testCase.previewAgain()).plan!;
    const attempts = {
      read: () => client.read(plan, plan.links!.self, other),
      'read the manifest of': () => client.read(plan, plan.links!.manifest, other),
      execute: () => client.execute(plan, other),
      revoke: () => client.revoke(plan, other),
    };
    for (const [verb, send] of Object.entries(attempts)) {
      const step = await testCase.step(send);
      if (step.result.status < 400)
        return `Another caller could ${verb} the plan. Check that the module's caller option tells the two apart, and that its canApprove does not allow otherCaller.`;
      if (step.result.status === 401) {
        throw new Error(
          'The app answered otherCaller with 401, which proves nothing. Give the credentials of a second user who can sign in.',
        );
      }
      const trace = testCase.traceOf(step);
      if (trace) return `When another caller tried to ${verb} the plan, ${trace}.`;
    }
    return undefined;
  },

  /** No hidden value appears in a plan, a page of it or a refusal. */
  async hiddenValuesStayHidden(testCase) {
    const { plan } = await testCase.preview();
    // The refusal of a stale plan is the one that speaks of rows.
    await testCase.staleAttempt();
    await testCase.app.restore(testCase.arranged);
    return findLeak(testCase, plan);
  },

  /** A refused direct call writes nothing. A preview of it would otherwise be a way round that write. */
  async refusedCallWritesNothing(testCase) {
    const step = await testCase.direct();
    const trace = step.result.status >= 400 && step.result.status < 500 ? testCase.traceOf(step) : undefined;
    return trace && `The direct call was refused with ${step.result.status}, and yet ${trace}.`;
  },
} satisfies Record<string, Law>;

export type LawName = keyof typeof LAWS;

/** The refusal holds no values, so the direct call is asked for the ones that differ. */
async function explainDivergence(testCase: TestCase, { detail, repair }: Problem): Promise<string> {
  const direct = await testCase.direct();
  const [mismatch] =
    direct.result.status < 400
      ? await testCase.compare((await testCase.preview()).inputs!.capture, direct)
      : [];
  return [
    `Execute refused the plan as diverged: ${detail}`,
    mismatch && describeMismatch(mismatch, 'a real run'),
    repair,
  ]
    .filter(Boolean)
    .join('\n');
}

/** Where a value differs. Nothing for a row or an effect that one side lacks. */
function placesOf(mismatch: Mismatch): string[] {
  if (mismatch.kind === 'after') return mismatch.columns.map((at) => `${mismatch.table.name}.${at}`);
  return mismatch.kind === 'effect' && mismatch.planned && mismatch.observed ? [mismatch.type] : [];
}

function effectCounts({ effects }: Plan | Execution): string {
  return JSON.stringify(effects.map(({ type, count }) => `${count} ${type}`).toSorted());
}

function codeOf({ body }: Response): unknown {
  return isRecord(body) ? body.code : undefined;
}

function quoted({ status, body }: Response): string {
  return `${status} ${JSON.stringify(body)}`;
}
