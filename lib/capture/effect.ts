import { AsyncResource } from 'node:async_hooks';
import { types } from 'node:util';
import { Blocker } from '../plan/issue.js';
import { toJson, type Json } from '../plan/json.js';
import { encode, UnserializableError } from '../plan/plain-data.js';
import { currentScope, inContext } from './context.js';
import { perform } from './effect-tap.js';
import { noResult } from './no-result.js';
import type { Scope } from './scope.js';

export type Method = (this: object, ...args: unknown[]) => unknown;

export interface EffectDefinition {
  readonly type: string;
  readonly method: string;
  readonly irreversible: boolean;
  readonly describe: ((...args: unknown[]) => unknown) | undefined;
  /** What the method is declared to give back, so that its stand-in can be used in the same way. */
  readonly returns: 'promise' | 'value';
}

/** Inside a scope the call is recorded and not made. Anywhere else it is the original method. */
export function deferrable(original: Method, definition: EffectDefinition): Method {
  return function (...args) {
    const scope = currentScope();
    if (!scope) return perform(this, definition, args, () => original.apply(this, args));
    const label = `${this.constructor.name}.${definition.method}`;
    if (scope.closed) return scope.refuseLate(`The effect ${label}`);

    try {
      scope.refusing(() => record(scope, this, original, definition, args));
    } catch (error) {
      // The refusal is on the plan. Throwing it into a call that nobody awaits would end the process.
      if (!(error instanceof Blocker)) throw error;
    }
    const result = noResult(scope.findings, label);
    return definition.returns === 'promise' ? Promise.resolve(result) : result;
  };
}

function record(
  scope: Scope,
  instance: object,
  original: Method,
  definition: EffectDefinition,
  args: unknown[],
): void {
  const { type, method, irreversible, describe } = definition;
  const label = `${instance.constructor.name}.${method}`;
  const target = scope.options.targetName(instance, method);
  if (target === undefined) {
    const repair = `List ${instance.constructor.name} in a module's providers, and inject it.`;
    throw new Blocker(
      'effect_unreachable',
      `${label} is not on a provider, so it could not be called after commit.`,
      repair,
    );
  }
  const invoke = AsyncResource.bind((plain: unknown[], idempotencyKey: string) =>
    inContext({ idempotencyKey }, () =>
      perform(instance, definition, plain, () => original.apply(instance, plain)),
    ),
  );
  scope.effects.defer(
    { type, target, args: serialize(label, args), invoke },
    irreversible,
    describe && description(label, () => describe(...args)),
  );
}

/** A direct call never runs `describe`, so its failure must not reach the handler, which might skip the effect. */
function description(label: string, describe: () => unknown): Json {
  try {
    const described = describe();
    if (!types.isPromise(described)) return toJson(described);
    described.catch(() => undefined);
  } catch {
    // Its message may hold the arguments, which no plan or log may show.
  }
  throw new Blocker(
    'effect_not_describable',
    `The describe option of ${label} threw, or did not return JSON.`,
    'Make it a synchronous function that returns plain JSON for any arguments that the method takes.',
  );
}

function serialize(label: string, args: unknown[]): Json {
  try {
    return encode(args);
  } catch (error) {
    if (!(error instanceof UnserializableError)) throw error;
    const repair = 'Pass plain data, such as an id, and look the rest up inside the method.';
    throw new Blocker(
      'effect_not_serializable',
      `An argument of ${label} holds ${error.message}, which cannot be stored.`,
      repair,
    );
  }
}
