import type { Observable } from 'rxjs';
import { snakeCase } from '../../plan/column-names.js';
import { wrapEffect, type EffectDefinition, type Method } from '../../scope/effect.js';
import { MethodMetadata } from './method-metadata.js';

export interface InlineOptions<Args extends unknown[] = never[]> {
  /** What the method returns in a preview. Its strings and ids are unknown in the plan. */
  readonly placeholder: (...args: Args) => unknown;
  /**
   * A method of the same provider that undoes the call if the plan is not committed. It gets the call's
   * idempotency key, and its result if that is known. It must tolerate a call that never happened.
   */
  readonly compensate?: string;
}

export interface EffectOptions<Args extends unknown[] = never[]> {
  /**
   * Its name in plans, and what pending calls find the method by after a rename. By default it is made from the class
   * and method names.
   */
  readonly type?: string;
  /** Default true, unless it has `compensate`. */
  readonly irreversible?: boolean;
  /**
   * Default true. If false, this process makes the call once, after commit and before the answer, with its original
   * arguments. A crash at that moment loses it. For cache refreshes, socket pushes and whatever takes a live object.
   */
  readonly durable?: boolean;
  /**
   * Default true: a plan's effects are delivered one by one, in the order of the calls. If false, these calls are
   * delivered side by side, and neither wait for the plan's other effects nor hold them back.
   */
  readonly ordered?: boolean;
  /** What the plan shows and compares, as JSON. Without it the arguments are compared, and nothing is shown. */
  readonly describe?: (...args: Args) => unknown;
  /** A method of the same provider, given the same arguments just before delivery. False skips the effect. */
  readonly stillValid?: string;
  /** For a method whose result the handler needs. Execution calls it on the spot, before commit. */
  readonly inline?: InlineOptions<Args>;
}

type Nothing = void | Promise<void> | Observable<void>;

/** Accepts only a method with no result. The compiler's error prints this type's name, so the name is the repair. */
type ReturnNothingOrAddInline = <Type extends (...args: never[]) => Nothing>(
  prototype: object,
  key: string | symbol,
  descriptor: TypedPropertyDescriptor<Type>,
) => void;

export const effectMethods = new MethodMetadata<EffectDefinition>('effect');

/**
 * Marks a provider's method that changes the outside world. A preview lists the call, and an execution makes it
 * after commit, at least once. A direct call is not affected.
 */
export function Effect<Args extends unknown[]>(
  options: EffectOptions<Args> & Readonly<{ inline: InlineOptions<Args> }>,
): MethodDecorator;
export function Effect<Args extends unknown[]>(options?: EffectOptions<Args>): ReturnNothingOrAddInline;
export function Effect(options: EffectOptions = {}): MethodDecorator {
  return (prototype, key, descriptor: PropertyDescriptor) => {
    const original = descriptor.value as Method;
    const definition = defineEffect(prototype, String(key), original, options);
    descriptor.value = makeEffect(prototype, original, definition);
  };
}

export function defineEffect(
  holder: object,
  method: string,
  original: Method,
  options: EffectOptions,
): EffectDefinition {
  return {
    ...(options as EffectOptions<unknown[]>),
    method,
    type: options.type ?? snakeCase(`${holder.constructor.name}_${method}`),
    irreversible: options.irreversible ?? options.inline?.compensate === undefined,
    returns: returnKind(holder, method, original),
  };
}

/** Registers an effect on a prototype or an instance, and returns the method to put in the original's place. */
export function makeEffect(holder: object, original: Method, definition: EffectDefinition): Method {
  effectMethods.set(holder, definition.method, definition);
  return withMetadataOf(original, wrapEffect(original, definition));
}

/** Gives a wrapper the name and the metadata that other decorators have put on the method. */
export function withMetadataOf(original: Method, wrapper: Method): Method {
  for (const name of Reflect.getOwnMetadataKeys(original)) {
    Reflect.defineMetadata(name, Reflect.getOwnMetadata(name, original), wrapper);
  }
  return Object.defineProperty(wrapper, 'name', { value: original.name });
}

/**
 * What a method is declared to return. The compiler records no type for `void`, nor for a method without an annotation,
 * so both count as a promise.
 */
export function returnKind(holder: object, key: string, method: Method): EffectDefinition['returns'] {
  const type = Reflect.getMetadata('design:returntype', holder, key) as { name?: string } | undefined;
  const name = type?.name ?? 'Promise';
  if (name === 'Observable') return 'observable';
  const isAsync = method.constructor.name === 'AsyncFunction';
  return isAsync || name === 'Promise' || name === 'Object' ? 'promise' : 'value';
}
