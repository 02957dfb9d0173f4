import fc from 'fast-check';
import type { EntityManager } from 'typeorm';
import { namesIn } from '../lifecycle/combined-operation.js';
import { copier } from '../plan/copy.js';
import { isRecord } from '../plan/json.js';
import { AppUnderTest, type AppUnderTestOptions } from './app-under-test.js';
import { Cases, type Case, type RequestsFor } from './cases.js';
import { checkLaws, LawViolation } from './check-laws.js';
import { markVerified } from './coverage.js';
import { LAWS, needsMemory, type LawName } from './laws.js';
import type { Credentials } from './operation-client.js';
import { TestCase, type Effort } from './test-case.js';

export interface VerifyOptions<State> extends AppUnderTestOptions {
  readonly state?: fc.Arbitrary<State>;
  /** Adds a state to what the database held at the call. A state that breaks a constraint is skipped. */
  readonly arrange?: (manager: EntityManager, state: State) => unknown;
  readonly request: RequestsFor<State>;
  /** Another caller's headers, or their id for a provider's method. Without it, that law is not checked. */
  readonly otherCaller?: Credentials;
  /** Default: all of them. */
  readonly laws?: readonly LawName[];
  /** Default 100. */
  readonly numRuns?: number;
  readonly seed?: number;
  readonly path?: string;
}

export interface Verification {
  readonly cases: number;
  readonly executable: number;
  /** Cases whose plan changed a row or had an effect. */
  readonly changing: number;
}

/** Checks, on generated states and requests, that an operation's previews tell the truth. */
export async function verifyOperation<State = undefined>(
  options: VerifyOptions<State>,
): Promise<Verification> {
  const { arrange, otherCaller, numRuns = 100, seed, path, laws = Object.keys(LAWS) as LawName[] } = options;
  const unknown = laws.find((law) => !Object.hasOwn(LAWS, law));
  if (unknown)
    throw new Error(`There is no law called ${unknown}. Use any of: ${Object.keys(LAWS).join(', ')}.`);
  if (laws.length === 0) throw new Error('The laws option is empty. Leave it out to check every law.');

  return AppUnderTest.use(options, async (appUnderTest) => {
    const tally = new Tally();
    let broken: LawName | undefined;
    const cases = new Cases(options.state ?? fc.constant(undefined as State), options.request);
    const property = fc.asyncProperty(cases, async ([state, request, choice]) => {
      // Once a request hangs, no smaller case can be tried.
      fc.pre(!appUnderTest.overlaps.isStuck);
      const checked = broken ? [broken] : laws;
      const effort = broken || path !== undefined ? 'first' : tally.nextEffort();
      const arrangeState = arrange && ((manager: EntityManager) => arrange(manager, copier()(state)));
      const caseOptions = { request, otherCaller, choice, effort, watchesMemory: needsMemory(checked) };
      const testCase = await TestCase.arrange(appUnderTest, arrangeState, caseOptions).catch(
        skipInvalidState,
      );
      // While shrinking, only the law that first failed counts, so that the report is about one fault.
      await checkLaws(testCase, checked).catch((error: unknown) => {
        if (error instanceof LawViolation) broken = error.law;
        else fc.pre(!broken);
        throw error;
      });
      await tally.add(testCase);
    });

    const run = await fc.check(property, {
      numRuns,
      ...(seed !== undefined && { seed }),
      ...(path !== undefined && { path }),
    });
    if (run.failed) throw failureOf(run);
    if (path === undefined) tally.assertNotVacuous();
    return tally.finish();
  });
}

/** SQLSTATE class 23 is a constraint violation: the generated state cannot be stored. */
function skipInvalidState(error: unknown): never {
  fc.pre(!(isRecord(error) && String(error.code).startsWith('23')));
  throw error;
}

function failureOf<State>(run: fc.RunDetails<[Case<State>]>): unknown {
  const { errorInstance: error, counterexample, counterexamplePath: path, seed } = run;
  if (!counterexample)
    return new Error(
      'Too many generated states broke a constraint in arrange. Generate states that can be stored, as with fc.uniqueArray.',
    );
  const [[state, request]] = counterexample;
  const found = `State: ${fc.stringify(state)}\nRequest: ${fc.stringify(request)}`;
  const replay = `To run this case again, add: seed: ${seed}, path: '${path}'`;
  const report = `${found}\n\n${replay}`.replaceAll(/__proto__:null,?/g, '');
  if (error instanceof LawViolation)
    return new LawViolation(error.law, error.detail, { state, request, seed, path: path!, report });
  return new Error(`${String(error)}\n\n${report}`, { cause: error });
}

/** Counts what the cases exercised, so that a run that proved nothing can fail. */
class Tally {
  readonly #counts = { cases: 0, executable: 0, changing: 0 };
  readonly #operations = new Set<string>();
  #refusal: unknown;

  async add(testCase: TestCase): Promise<void> {
    const { step, plan, inputs } = await testCase.preview();
    this.#counts.cases++;
    if (!inputs) return void (this.#refusal = plan?.validation ?? step.result);
    this.#counts.executable++;
    if (plan!.changes.length + plan!.effects.length === 0) return;
    this.#counts.changing++;
    for (const name of namesIn(plan!.operation)) this.#operations.add(name);
  }

  /** The slow checks of memory are for the first executable cases, and then for a sample. */
  nextEffort(): Effort {
    const { cases, executable, changing } = this.#counts;
    if (changing === 0) return 'first';
    return executable < 3 || cases % 8 === 0 ? 'thorough' : 'light';
  }

  assertNotVacuous(): void {
    const { cases, executable, changing } = this.#counts;
    const verdict = `The run is vacuous: of ${cases} cases, none`;
    if (executable === 0)
      throw new Error(
        `${verdict} was executable. The last was refused with ${JSON.stringify(this.#refusal)}. Generate requests that can succeed.`,
      );
    if (changing === 0)
      throw new Error(
        `${verdict} changed anything. Generate states in which the request has something to do.`,
      );
  }

  finish(): Verification {
    markVerified(this.#operations);
    return { ...this.#counts };
  }
}
