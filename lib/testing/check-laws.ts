import { SharedClass } from '../plan/shared-class.js';
import { LAWS, type LawName } from './laws.js';
import type { TestCase } from './test-case.js';

/** A law does not hold. */
@SharedClass('LawViolation')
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

/** Throws a `LawViolation` for the first of the laws that does not hold for the case. */
export async function checkLaws(testCase: TestCase, laws: readonly LawName[]): Promise<void> {
  const { step } = await testCase.preview();
  const { request } = testCase.options;
  const { status, body } = step.result;
  const isUnrouted = status === 404 && /operation_not_found|Cannot \w+ \//.test(JSON.stringify(body));
  if (isUnrouted && !testCase.operation) {
    const name = 'operation' in request ? request.operation : `${request.method} ${request.path}`;
    throw new Error(
      `${name} is no plannable operation of this app. Give the route's own path, with any global prefix and version, and put @Plannable on its handler.`,
    );
  }
  for (const law of laws) {
    const detail = await LAWS[law](testCase);
    if (detail) throw new LawViolation(law, detail);
  }
}
