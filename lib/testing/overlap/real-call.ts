import { poolSizeOf } from '../../adapters/typeorm/data-source.js';
import { namesIn } from '../../lifecycle/combined-operation.js';
import type { Mismatch } from '../../plan/compare/compare.js';
import type { Execution } from '../../plan/plan.js';
import { describeMismatch } from '../difference.js';
import { codeOf, type Response } from '../operation-client.js';
import { differingPaths } from '../replies.js';
import type { Step, TestCase } from '../test-case.js';
import { withDirectCalls } from './direct-calls.js';

/** How many calls must agree on a value before it counts as fixed rather than random. */
export const REPEATS = 20;

/** A case's direct call or, where that needs a plan, the execution of one. It knows what the call does alone. */
export class RealCall {
  /** The names of what differs even between calls that are alone, such as a column with a random value. */
  readonly #varying = new Set<string>();
  #repeats = 0;

  private constructor(
    private readonly testCase: TestCase,
    readonly name: 'direct call' | 'execution',
    readonly alone: Step,
    private readonly direct = (): Promise<Response> => testCase.client.direct(),
  ) {}

  /** Undefined if the case can be neither called nor executed. */
  static async of(testCase: TestCase): Promise<RealCall | undefined> {
    const direct = await testCase.direct();
    if (codeOf(direct.result) !== 'plan_required') return new RealCall(testCase, 'direct call', direct);
    const { inputs } = await testCase.preview();
    if (!inputs) return undefined;
    const { app, arranged, client, operation } = testCase;
    if (poolSizeOf(app.services.app.dataSource) > 1)
      return new RealCall(testCase, 'execution', (await testCase.execution())[0]);
    // An execution and a preview each hold a connection throughout, so with only one they cannot overlap.
    const send = (): Promise<Response> =>
      withDirectCalls(
        namesIn(operation!.name).map((name) => app.started.operations.named(name)!),
        () => client.direct(),
      );
    await app.restore(arranged);
    return new RealCall(testCase, 'direct call', await app.observe(send), send);
  }

  /** Restores the case's state, and returns the function that makes the call. */
  async prepare(): Promise<(() => Promise<Response>) | undefined> {
    const { app, arranged, client } = this.testCase;
    if (this.name === 'direct call') return app.restore(arranged).then(() => this.direct);
    const { plan, inputs } = await this.testCase.previewAgain();
    return inputs && (() => client.execute(plan!));
  }

  /** Describes each way in which a step differs from the call alone, by a name that is the same for a repeat. */
  async differences(step: Step): Promise<Map<string, string>> {
    const found = await this.#compare(step);
    const unexplained = (): [string, string][] => [...found].filter(([name]) => !this.#varying.has(name));
    for (; this.#repeats < REPEATS && unexplained().length > 0; this.#repeats++) {
      const call = await this.prepare();
      if (!call) return new Map();
      for (const name of (await this.#compare(await this.testCase.app.observe(call))).keys())
        this.#varying.add(name);
    }
    return new Map(unexplained());
  }

  async #compare(step: Step): Promise<Map<string, string>> {
    const inData = await this.testCase.compare(this.testCase.capture(this.alone), step);
    const inReply = differingPaths(this.#replyOf(this.alone), this.#replyOf(step));
    return new Map([
      ...inData
        .flatMap(byColumn)
        .map(([name, mismatch]): [string, string] => [
          name,
          describeMismatch(mismatch, 'the overlap', `the ${this.name} alone`),
        ]),
      ...[...inReply].map(([path, [alone, beside]]): [string, string] => [
        path,
        `The reply's ${path} is ${JSON.stringify(alone)} alone, and ${JSON.stringify(beside)} in the overlap.`,
      ]),
    ]);
  }

  #replyOf({ result }: Step): Response {
    if (this.name === 'direct call') return result;
    return result.status === 200 ? (result.body as Execution).result : { ...result, body: codeOf(result) };
  }
}

function byColumn(mismatch: Mismatch): [name: string, mismatch: Mismatch][] {
  switch (mismatch.kind) {
    case 'effect':
      return [[`effect ${mismatch.type} ${!mismatch.planned} ${!mismatch.observed}`, mismatch]];
    case 'statement':
      return [];
    case 'missing':
    case 'unexpected':
      return [[`${mismatch.kind} ${mismatch.action} ${mismatch.table.name}`, mismatch]];
    case 'before':
    case 'after':
      return mismatch.columns.map((at) => [`${mismatch.table.name}.${at}`, { ...mismatch, columns: [at] }]);
  }
}
