import type { EntityManager } from 'typeorm';
import { AppUnderTest, type AppUnderTestOptions } from './app-under-test.js';
import { checkLaws } from './check-laws.js';
import { LAWS, needsMemory, type LawName } from './laws.js';
import type { Credentials, OperationRequest } from './operation-client.js';
import { TestCase } from './test-case.js';

export interface Example extends AppUnderTestOptions {
  readonly arrange?: (manager: EntityManager) => unknown;
  readonly request: OperationRequest;
  readonly otherCaller?: Credentials;
}

/** The laws that hold trivially when the plan cannot be executed, so such an example would prove nothing. */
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
  return AppUnderTest.use(example, async (appUnderTest) => {
    if (law === 'otherCallerIsRefused' && otherCaller === undefined)
      throw new Error(`${law} needs the otherCaller option.`);
    const testCase = await TestCase.arrange(appUnderTest, arrange, {
      request,
      otherCaller,
      choice: 0,
      watchesMemory: needsMemory([law]),
      effort: 'only',
    });
    await checkLaws(testCase, [law]);
    const { step, inputs } = await testCase.preview();
    if (!inputs && NEED_A_READY_PLAN.includes(law)) {
      throw new Error(
        `The example is vacuous: ${law} needs an executable plan, and the preview gave ${JSON.stringify(step.result)}.`,
      );
    }
    if (law === 'stalePlanIsRefused' && !(await testCase.staleAttempt()))
      throw new Error(
        `The example is vacuous: ${law} needs a plan that reads, updates or deletes a stored row.`,
      );
  });
}
