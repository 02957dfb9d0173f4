import { withheld } from '../lifecycle/anonymous.js';
import type { EffectSet } from '../plan/capture.js';
import type { Mismatch } from '../plan/compare/compare.js';
import type { Execution, Plan } from '../plan/plan.js';
import type { Problem } from '../plan/problem.js';
import { describeMismatch, firstChange } from './difference.js';
import { findLeak } from './leaks.js';
import { describeChanges } from './memory/changes.js';
import { usesSharedMemory } from './memory/preview-watch.js';
import { codeOf, type Response } from './operation-client.js';
import { REPEATS } from './overlap/real-call.js';
import { differingPaths } from './replies.js';
import type { TestCase } from './test-case.js';

/** Returns what went wrong, or undefined if the law holds or does not apply. */
type Law = (testCase: TestCase) => Promise<string | undefined>;

const MEMORY_REPAIR =
  "Keep such state in a provider's field, as a Map, an array or plain data, of which a preview gets a private copy. " +
  'Or change it in an @Effect({ durable: false }) method. In a hand-written queue, wrap each job in ' +
  'AsyncResource.bind(). If previews may change it, name it in the ignoreMemory option.';

/** The laws, in the order they are checked, so that a fault is reported under the law nearest to its cause. */
export const LAWS = {
  /** A preview leaves no trace in tables, sequences or effects. */
  async previewLeavesNoTrace(testCase) {
    const change = firstChange((await testCase.preview()).step, testCase.viewOf, { sequences: true });
    return change && `During the preview, ${change}.`;
  },

  /** A preview leaves nothing in memory that outlives it, or that another request picks up while it runs. */
  async previewLeavesNoTraceInMemory(testCase) {
    const traces = await testCase.traces();
    if (traces.length > 0)
      return `The preview changed the app's memory:\n${describeChanges(traces)}\n${MEMORY_REPAIR}`;
    // A lock and a queue both look as they did before, once the preview is over. Only an overlap tells them apart.
    const disturbance =
      usesSharedMemory((await testCase.preview()).memory!) && (await testCase.disturbance());
    return disturbance ? `${disturbance}\n${MEMORY_REPAIR}` : undefined;
  },

  /** The plan's changes and effects equal those that the execution reports, and those seen in the database. */
  async planEqualsExecution(testCase) {
    const { plan, inputs } = await testCase.preview();
    if (!inputs) return undefined;
    const [step] = await testCase.execution();
    if (codeOf(step.result) === 'plan_diverged')
      return explainDivergence(testCase, step.result.body as Problem);
    if (step.result.status !== 200) return undefined;
    const [mismatch] = await testCase.compare(inputs.capture, step);
    if (mismatch) return describeMismatch(mismatch, 'the execution');
    const types = checkedTypes([...inputs.capture.effects, ...step.effects]);
    const [planned, logged] = [
      effectCounts(plan!, types),
      effectCounts(step.result.body as Execution, types),
    ];
    return planned === logged
      ? undefined
      : `The plan lists the effects ${planned}, and the execution lists ${logged}.`;
  },

  /** A plan is executable exactly when execution succeeds. */
  async executableExactlyWhenItSucceeds(testCase) {
    const { step, plan, inputs } = await testCase.preview();
    if (inputs) {
      const [{ result }] = await testCase.execution();
      if (result.status === 200) return undefined;
      return `The plan was executable, and executing it gave ${responseText(result)}.`;
    }
    if ((await testCase.direct()).result.status >= 400) return undefined;
    const refusal = plan
      ? `was blocked by ${JSON.stringify(plan.validation.filter((issue) => issue.blocks_execution))}`
      : `gave ${responseText(step.result)}`;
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
      return `The execution succeeded, and the direct call gave ${responseText(direct.result)}.`;
    let inData = await testCase.compare(inputs!.capture, direct);
    const inReply = differingPaths((executed.result.body as Execution).result, direct.result);

    // A value that differs between two direct calls is random, so the plan is not to blame for it.
    for (let repeat = 0; repeat < REPEATS && inData.length + inReply.size > 0; repeat++) {
      const again = await testCase.directAgain();
      const betweenCalls = await testCase.compare(testCase.capture(direct), again);
      const random = new Set(betweenCalls.flatMap(columnsOrEffectOf));
      inData = inData.filter((found) => {
        const names = columnsOrEffectOf(found);
        return names.length === 0 || names.some((name) => !random.has(name));
      });
      for (const path of differingPaths(direct.result, again.result).keys()) inReply.delete(path);
      if (inData.some((found) => columnsOrEffectOf(found).length === 0)) break;
    }
    if (inData[0]) return describeMismatch(inData[0], 'the direct call');
    const [path, values = []] = [...inReply][0] ?? [];
    const [ofExecution, ofDirect] = values.map((value) => JSON.stringify(value));
    return (
      path && `The reply's ${path} is ${ofExecution} in the execution, and ${ofDirect} in the direct call.`
    );
  },

  /** After a change to a row that the plan read or writes, execute refuses and writes nothing. */
  async stalePlanIsRefused(testCase) {
    const attempt = await testCase.staleAttempt();
    if (!attempt) return undefined;
    const { tampering, step } = attempt;
    if (step.result.status < 400)
      return `After the preview, ${tampering}, and the plan was executed all the same.`;
    const change = firstChange(step, testCase.viewOf);
    return change && `After the preview, ${tampering}. Execute refused, and yet ${change}.`;
  },

  /** A second execute changes and sends nothing. */
  async secondExecuteDoesNothing(testCase) {
    const [first, repeat] = (await testCase.preview()).inputs ? await testCase.execution() : [];
    if (first?.result.status !== 200) return undefined;
    const change = firstChange(repeat!, testCase.viewOf, { sequences: true });
    if (change) return `On the second execute, ${change}.`;
    const { result } = repeat!;
    const execution = first.result.body as Execution;
    const reply = testCase.isPublic ? withheld(execution.result) : execution.result;
    const expected = JSON.stringify({ ...execution, result: reply, replayed: true });
    // A plan may delete the caller who made it, who is then refused.
    if (JSON.stringify(result.body) === expected || [401, 403].includes(result.status)) return undefined;
    return `The second execute did not replay the first, and gave ${responseText(result)}.`;
  },

  /** Another caller can neither read nor execute the plan. Of a public route's plan, only the manifest is kept from them. */
  async otherCallerIsRefused(testCase) {
    const { client, options } = testCase;
    const other = options.otherCaller;
    if (other === undefined || !(await testCase.preview()).inputs) return undefined;
    const plan = (await testCase.previewAgain()).plan!;
    const manifest = {
      'read the manifest of': () => client.read(plan, `${plan.links!.self}/manifest`, other),
    };
    const attempts = {
      read: () => client.read(plan, plan.links!.self, other),
      ...manifest,
      execute: () => client.execute(plan, other),
      revoke: () => client.revoke(plan, other),
    };
    for (const [verb, send] of Object.entries(testCase.isPublic ? manifest : attempts)) {
      const step = await testCase.step(send);
      if (step.result.status < 400)
        return `Another caller could ${verb} the plan. Check that the module's caller option tells the two apart, and that its canApprove does not allow otherCaller.`;
      if (step.result.status === 401 && !testCase.isPublic) {
        throw new Error(
          'The app answered otherCaller with 401, which proves nothing. Give the credentials of a second user who can sign in.',
        );
      }
      const change = firstChange(step, testCase.viewOf);
      if (change) return `When another caller tried to ${verb} the plan, ${change}.`;
    }
    return undefined;
  },

  /** No hidden value appears in a plan, a page of it or a refusal. */
  async hiddenValuesStayHidden(testCase) {
    const { plan } = await testCase.preview();
    // A stale plan's refusal names rows, so one is provoked and searched too.
    await testCase.staleAttempt();
    await testCase.app.restore(testCase.arranged);
    return findLeak(testCase, plan);
  },

  /** A refused direct call writes nothing. Otherwise a caller could avoid that write by previewing instead. */
  async refusedCallWritesNothing(testCase) {
    const step = await testCase.direct();
    const { status } = step.result;
    const change = status >= 400 && status < 500 ? firstChange(step, testCase.viewOf) : undefined;
    return change && `The direct call was refused with ${status}, and yet ${change}.`;
  },

  /** A real call that overlaps a preview does what it does alone, and finds nothing of the preview in memory. */
  async previewDoesNotDisturbOthers(testCase) {
    // The harness knows only this operation, and what reads the memory may be any other.
    const traces = await testCase.traces();
    const disturbance =
      traces.length > 0
        ? `Other requests find what a preview has put in the app's memory:\n${describeChanges(traces)}`
        : await testCase.disturbance();
    return disturbance && `${disturbance}\n${MEMORY_REPAIR}`;
  },
} satisfies Record<string, Law>;

export type LawName = keyof typeof LAWS;

/** Whether any of these laws needs the app's memory to be watched during a case's preview. */
export function needsMemory(laws: readonly LawName[]): boolean {
  return laws.includes('previewLeavesNoTraceInMemory') || laws.includes('previewDoesNotDisturbOthers');
}

/** A `plan_diverged` refusal holds no values, so a direct call is made to find the ones that differ. */
async function explainDivergence(testCase: TestCase, { detail, repair }: Problem): Promise<string> {
  const direct = await testCase.direct();
  const { inputs } = await testCase.preview();
  const [mismatch] = direct.result.status < 400 ? await testCase.compare(inputs!.capture, direct) : [];
  const values = mismatch && describeMismatch(mismatch, 'a real run');
  return [`Execute refused the plan as diverged: ${detail}`, values, repair].filter(Boolean).join('\n');
}

/** Names the columns, or the effect, whose values differ. Empty when one side lacks the row or the effect. */
function columnsOrEffectOf(mismatch: Mismatch): string[] {
  if (mismatch.kind === 'after') return mismatch.columns.map((at) => `${mismatch.table.name}.${at}`);
  return mismatch.kind === 'effect' && mismatch.planned && mismatch.observed ? [mismatch.type] : [];
}

/** An unchecked effect follows from what a cache held, so a plan and its execution need not agree on its count. */
function checkedTypes(sets: readonly EffectSet[]): string[] {
  const isUnchecked = (type: string): boolean => sets.some((set) => set.unchecked && set.type === type);
  return sets.map(({ type }) => type).filter((type) => !isUnchecked(type));
}

function effectCounts({ effects }: Plan | Execution, types: readonly string[]): string {
  const checked = effects.filter(({ type }) => types.includes(type));
  return JSON.stringify(checked.map(({ type, count }) => `${count} ${type}`).toSorted());
}

function responseText({ status, body }: Response): string {
  return `${status} ${JSON.stringify(body)}`;
}
