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
import { noResult } from './no-result.js';
import type { Scope } from './scope.js';

export type Method = (this: object, ...args: unknown[]) => unknown;

export interface EffectDefinition {
  readonly type: string;
  readonly method: string;
  readonly irreversible: boolean;
  readonly describe?: ((...args: unknown[]) => unknown) | undefined;
  readonly stillValid?: string | undefined;
  readonly inline?:
    Readonly<{ placeholder: (...args: unknown[]) => unknown; compensate?: string | undefined }> | undefined;
  /** Works the idempotency key into the arguments of a delivery, for a method that cannot ask for it. */
  readonly withKey?: (args: unknown[], idempotencyKey: string) => unknown[];
  /** It is another package's method, which the compiler has not checked for a result. */
  readonly mayHaveResult?: boolean;
  /** It only turns its arguments into JSON or text. */
  readonly serializes?: boolean;
  /** What the method is declared to give back, so that its stand-in can be used in the same way. */
  readonly returns: 'promise' | 'observable' | 'value';
}

/** Inside a scope the call becomes part of the plan. Anywhere else it is the original method. */
export function wrapEffect(original: Method, definition: EffectDefinition): Method {
  return function (...args) {
    const { scope, outbound, idempotencyKey, delivering } = currentContext() ?? {};
    const real = (given: unknown[]): unknown =>
      perform(this, definition, given, () => original.apply(this, given));
    if (!scope || outbound === 'inline') {
      const keyed = delivering === definition ? definition.withKey?.(args, idempotencyKey!) : undefined;
      return perform(this, definition, args, () => original.apply(this, keyed ?? args));
    }
    const call = new CapturedCall(scope, this, definition, args);
    if (scope.closed) return asDeclaredType(definition, scope.refuseLate(`The effect ${call.label}`));
    return definition.inline ? call.makeInline(real) : call.defer();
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

  defer(): unknown {
    const { scope, instance, definition } = this;
    const { type, method, irreversible } = definition;
    try {
      scope.refusing(() => {
        const [{ targets }, { request }] = [scope.app, scope.call];
        const target = this.#targetOf(method);
        const receiver = { serializes: definition.serializes, source: String(instance.constructor) };
        const args = this.#storing(() => targets.codec.encode(this.args, receiver));
        const resume = AsyncResource.bind((work: () => Promise<boolean>) => work());
        const call = { type, target, args: targets.withContext(args, instance, request), instance, resume };
        scope.effects.defer(call, irreversible, this.#item());
      });
    } catch (error) {
      // The refusal is on the plan. Throwing it into a call that nobody awaits would end the process.
      if (!(error instanceof Blocker)) throw error;
    }
    // The result is truthy in a preview and undefined in an execution, so a handler that branches on the result diverges and commits no guess.
    const isSilent =
      scope.mode === 'execute' || (definition.returns === 'observable' && !definition.mayHaveResult);
    return asDeclaredType(definition, isSilent ? undefined : noResult(scope.findings, this.label));
  }

  makeInline(real: (args: unknown[]) => unknown): unknown {
    const { scope, definition, args } = this;
    const { type, irreversible, inline, returns } = definition;
    const context = currentContext();
    const make = (): unknown =>
      scope.refusing(() => {
        const item = this.#item();
        scope.effects.add({ type, kind: 'inline', cause: null, irreversible }, item);
        return scope.call.inline.call({
          type,
          compared: item.compared,
          compensate: inline!.compensate ? this.#targetOf(inline!.compensate) : null,
          placeholder: () => inline!.placeholder(...args),
          invoke: (idempotencyKey) =>
            inContext({ ...context, outbound: 'inline', idempotencyKey }, () =>
              returns === 'value' ? real(args) : awaitResult(real(args)),
            ),
        });
      });
    if (returns === 'value') return make();
    const result = scope.track(async () => make());
    return asDeclaredType(definition, result);
  }

  #targetOf(method: string): string {
    const target = this.scope.app.targets.nameOf(this.instance, method);
    if (target !== undefined) return target;
    const repair = `List ${this.instance.constructor.name} in a module's providers, and inject it.`;
    throw new Blocker(
      'effect_unreachable',
      `${this.label} is not on a provider, so it could not be called later.`,
      repair,
    );
  }

  /** A direct call never runs `describe`, so its failure must not reach the handler, which might skip the effect. */
  #describe(): Json | undefined {
    const { describe } = this.definition;
    if (!describe) return undefined;
    try {
      const described = describe(...this.args);
      if (!types.isPromise(described)) return toJson(described);
      described.catch(() => undefined);
    } catch {
      // Its message may hold the arguments, which no plan or log may show.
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
    return itemOf(
      this.#storing(() => (scope.call.format === 1 ? encode(args) : comparable(args, definition))),
      undefined,
    );
  }

  #storing(store: () => Json): Json {
    try {
      return store();
    } catch (error) {
      if (!(error instanceof UnserializableError)) throw error;
      const repair =
        error instanceof UnknownClassError
          ? error.repair
          : 'Pass plain data, such as an id, and look the rest up inside the method.';
      throw new Blocker(
        'effect_not_serializable',
        `An argument of ${this.label} holds ${error.message}, which cannot be stored.`,
        repair,
      );
    }
  }
}
