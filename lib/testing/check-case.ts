import type { EntityManager } from 'typeorm';
import type { AppUnderTest } from './app-under-test.js';
import { LAWS, type LawName } from './laws.js';
import { TestCase, type TestCaseOptions } from './test-case.js';

/** A law does not hold. */
export class LawViolation extends Error {
  override readonly name = 'LawViolation';

  constructor(
    readonly law: LawName,
    readonly detail: string,
    /** The smallest case found, and how to run it again. */
    readonly example?: Readonly<{
      state: unknown;
      request: unknown;
      seed: number;
      path: string;
      report: string;
    }>,
  ) {
    super([`The law ${law} does not hold.`, detail, example?.report].filter(Boolean).join('\n\n'));
  }
}

/** Puts the database back as it was at the start, arranges it, and returns a trial on the result. */
export async function prepare(
  appUnderTest: AppUnderTest,
  arrange: ((manager: EntityManager) => unknown) | undefined,
  options: TestCaseOptions,
): Promise<TestCase> {
  await appUnderTest.restore(appUnderTest.original);
  const { after } = await appUnderTest.observe(async () =>
    arrange?.(appUnderTest.started.services.app.dataSource.manager),
  );
  return new TestCase(appUnderTest, await appUnderTest.clientFor(options.request), after, options);
}

export async function check(testCase: TestCase, laws: readonly LawName[]): Promise<void> {
  const { step } = await testCase.preview();
  const { request } = testCase.options;
  if (step.result.status === 404 && !testCase.operation) {
    const name = 'operation' in request ? request.operation : `${request.method} ${request.path}`;
    const isMissing = /operation_not_found|Cannot \w+ \//.test(JSON.stringify(step.result.body));
    if (isMissing)
      throw new Error(
        `${name} is no plannable operation of this app. Give the route's own path, with any global prefix and version, and put @Plannable on its handler.`,
      );
  }
  for (const law of laws) {
    const detail = await LAWS[law](testCase);
    if (detail) throw new LawViolation(law, detail);
  }
}
