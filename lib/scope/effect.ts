import { AsyncResource } from 'node:async_hooks';
import { types } from 'node:util';
import { from, isObservable, lastValueFrom, of } from 'rxjs';
import type { EffectItem } from '../plan/capture.js';
import { Blocker } from '../plan/issue.js';
import { toJson, type Json } from '../plan/json.js';
import { encode, UnserializableError } from '../plan/plain-data.js';
import { UnknownClassError } from './arguments/argument-codec.js';
import { comparable } from './arguments/comparable.js';
import { currentContext, inContext } from './context.js';
import { itemOf } from './effect-log.js';
import { perform } from './effect-tap.js';
import { resultAsJson, whenKnown } from './inline-calls.js';
import { noResult } from './no-result.js';
import type { Scope } from './scope.js';

export type Method = (this: object, ...args: unknown[]) => unknown;

export interface EffectDefinition {
  readonly type: string;
  readonly method: string;
  readonly irreversible: boolean;
  /** False if this process makes the call itself after the commit, and the outbox never has it. */
  readonly durable?: boolean | undefined;
  /** False if its deliveries neither wait for the plan's other effects nor hold them back. */
  readonly ordered?: boolean | undefined;
  /** True if the library chose `type` for a kind of provider, so that unrelated providers have it too. */
  readonly hasGenericType?: boolean;
  readonly describe?: ((...args: unknown[]) => unknown) | undefined;
  readonly stillValid?: string | undefined;
  readonly inline?:
    Readonly<{ placeholder: (...args: unknown[]) => unknown; compensate?: string | undefined }> | undefined;
  /** Adds the idempotency key to the arguments of a delivery, for a method that cannot read it from `PlanContext`. */
  readonly withKey?: (args: unknown[], idempotencyKey: string) => unknown[];
  /** True for another package's method, since the compiler has not checked that it returns nothing. */
  readonly mayHaveResult?: boolean;
  /** True if the method only turns its arguments into JSON or text. */
  readonly serializes?: boolean;
  /** What the method is declared to give back, so that a captured call returns the same kind of value. */
  readonly returns: 'promise' | 'observable' | 'value';
}

/** Inside a scope the call becomes part of the plan. Anywhere else it is the original method. */
export function wrapEffect(original: Method, definition: EffectDefinition): Method {
  return function (...args) {
    const { scope, outbound, idempotencyKey, delivering } = currentContext() ?? {};
    const callNow = (given = args): unknown =>
      perform(this, definition, args, () => original.apply(this, given));
    if (!scope || outbound === 'inline')
      return callNow(delivering === definition ? definition.withKey?.(args, idempotencyKey!) : args);
    const call = new CapturedCall(scope, this, definition, args);
    if (scope.closed)
      return asDeclaredType(
        definition,
        scope.late(`The effect ${call.label}`, () => awaitResult(callNow())),
      );
    return definition.inline ? call.makeInline(callNow) : call.defer(callNow);
  };
}

/** Gives a value the form that the method's callers expect. */
export function asDeclaredType({ returns }: Pick<EffectDefinition, 'returns'>, value: unknown): unknown {
  if (returns === 'observable') return types.isPromise(value) ? from(value) : of(value);
  return returns === 'promise' ? Promise.resolve(value) : value;
}

/** Waits for a result, whether it is a promise or an observable. */
export async function awaitResult(result: unknown): Promise<unknown> {
  return isObservable(result) ? lastValueFrom(result, { defaultValue: undefined }) : result;
}

/** One call of an effect inside a preview or an execution. */
class CapturedCall {
  readonly label: string;

  constructor(
    private readonly scope: Scope,
    private readonly instance: object,
    private readonly definition: EffectDefinition,
    private readonly args: unknown[],
  ) {
    this.label = `${instance.constructor.name}.${definition.method}`;
  }

  defer(callNow: () => unknown): unknown {
    const { scope, definition } = this;
    try {
      scope.refusing(() => (definition.durable === false ? this.#withhold(callNow) : this.#addToOutbox()));
    } catch (error) {
      // The blocker is already recorded on the plan. Throwing it into a call that nobody awaits would end the process.
      if (!(error instanceof Blocker)) throw error;
    }
    // The result is truthy in a preview and undefined in an execution, so writes that depend on it diverge.
    const returnsUndefined =
      scope.mode === 'execute' || (definition.returns === 'observable' && !definition.mayHaveResult);
    return asDeclaredType(definition, returnsUndefined ? undefined : noResult(scope.findings, this.label));
  }

  makeInline(callNow: () => unknown): unknown {
    const { scope, definition, args } = this;
    const { type, irreversible, inline, returns } = definition;
    const context = currentContext();
    const make = (): unknown =>
      scope.refusing(() => {
        const item = this.#item();
        scope.effects.add({ type, kind: 'inline', cause: null, irreversible }, item);
        const { provenance } = scope.transaction;
        provenance.note('sent', () => [[item.compared]]);
        const answer = scope.call.inline.call({
          type,
          compared: item.compared,
          compensate: inline!.compensate ? this.#targetOf(inline!.compensate) : null,
          placeholder: () => inline!.placeholder(...args),
          invoke: (idempotencyKey) =>
            inContext({ ...context, outbound: 'inline', idempotencyKey }, () =>
              returns === 'value' ? callNow() : awaitResult(callNow()),
            ),
        });
        return whenKnown(answer, (result) =>
          provenance.noteText('known', () => JSON.stringify(resultAsJson(result))),
        );
      });
    if (returns === 'value') return make();
    const result = scope.track(async () => make());
    return asDeclaredType(definition, result);
  }

  #addToOutbox(): void {
    const { scope, instance, definition } = this;
    const { type, method, irreversible, ordered = true } = definition;
    const [{ targets }, { request }] = [scope.app, scope.call];
    const target = this.#targetOf(method);
    const receiver = { serializes: definition.serializes, source: String(instance.constructor) };
    const args = this.#encodeOrBlock(() => targets.codec.encode(this.args, receiver));
    const resume = AsyncResource.bind((work: () => Promise<boolean>) => work());
    const call = {
      type,
      target,
      ordered,
      args: targets.withContext(args, instance, request),
      instance,
      resume,
    };
    scope.effects.defer(call, irreversible, this.#item());
  }

  #withhold(callNow: () => unknown): void {
    const { scope, instance, args } = this;
    const { type, irreversible, stillValid } = this.definition;
    scope.effects.add({ type, kind: 'deferred', cause: null, irreversible }, this.#item());
    scope.withhold(async () => {
      if (!stillValid || (await (Reflect.get(instance, stillValid) as Method).apply(instance, args)))
        await awaitResult(callNow());
    });
  }

  #targetOf(method: string): string {
    const target = this.scope.app.targets.nameOf(this.instance, method);
    if (target !== undefined) return target;
    const repair = `List ${this.instance.constructor.name} in a module's providers, and inject it.`;
    const message = `${this.label} is not on a provider, so it could not be called later.`;
    throw new Blocker('effect_unreachable', message, repair);
  }

  /** Runs the `describe` option. A failure blocks the plan: a handler that caught it could go on without the effect. */
  #describe(): Json | undefined {
    const { describe } = this.definition;
    if (!describe) return undefined;
    try {
      const described = describe(...this.args);
      if (!types.isPromise(described)) return toJson(described);
      described.catch(() => undefined);
    } catch {
      // The error's message may hold the arguments, which no plan or log may show.
    }
    throw new Blocker(
      'effect_not_describable',
      `The describe option of ${this.label} threw, or did not return JSON.`,
      'Make it a synchronous function that returns plain JSON for any arguments that the method takes.',
    );
  }

  #item(): EffectItem {
    const { args, definition, scope } = this;
    const description = this.#describe();
    if (description !== undefined) return itemOf(null, description);
    // A plan in format 1 holds its effects' arguments as plain data.
    const store = (): Json =>
      scope.call.format === 1 && definition.durable !== false ? encode(args) : comparable(args, definition);
    return itemOf(this.#encodeOrBlock(store), undefined);
  }

  #encodeOrBlock(store: () => Json): Json {
    try {
      return store();
    } catch (error) {
      if (!(error instanceof UnserializableError)) throw error;
      const repair =
        error instanceof UnknownClassError
          ? error.repair
          : 'Pass plain data, such as an id, and look the rest up inside the method.';
      const message = `An argument of ${this.label} holds ${error.message}, which cannot be stored.`;
      throw new Blocker('effect_not_serializable', message, repair);
    }
  }
}
