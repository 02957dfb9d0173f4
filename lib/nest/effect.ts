import { snakeCase } from '../capture/column-names.js';
import { deferrable, type EffectDefinition, type Method } from '../capture/effect.js';
import { MethodMetadata } from './method-metadata.js';

export interface EffectOptions<Args extends unknown[] = never[]> {
  /** Its name in plans. By default it is made from the class and method names. */
  readonly type?: string;
  /** Default true. */
  readonly irreversible?: boolean;
  /** What the plan shows and compares, as JSON. Without it the arguments are compared, and nothing is shown. */
  readonly describe?: (...args: Args) => unknown;
}

export const effectMethods = new MethodMetadata<EffectDefinition>('effect');

/**
 * Marks a provider's method that changes the outside world. A preview lists the call, and an execution makes it
 * after commit, at least once. A direct call is not affected.
 */
export function Effect<Args extends unknown[]>(options: EffectOptions<Args> = {}): MethodDecorator {
  return (prototype, key, descriptor: PropertyDescriptor) => {
    const method = String(key);
    const original = descriptor.value as Method;
    const definition: EffectDefinition = {
      method,
      type: options.type ?? snakeCase(`${prototype.constructor.name}_${method}`),
      irreversible: options.irreversible ?? true,
      describe: options.describe as EffectDefinition['describe'],
      returns: returnKind(prototype, key, original),
    };
    effectMethods.set(prototype, method, definition);

    const wrapper = Object.defineProperty(deferrable(original, definition), 'name', { value: original.name });
    for (const name of Reflect.getOwnMetadataKeys(original)) {
      Reflect.defineMetadata(name, Reflect.getOwnMetadata(name, original), wrapper);
    }
    descriptor.value = wrapper;
  };
}

/** The compiler records no type both for `void` and for a method without an annotation, which may return a promise. */
function returnKind(prototype: object, key: string | symbol, method: Method): EffectDefinition['returns'] {
  const declared = Reflect.getMetadata('design:returntype', prototype, key) as { name?: string } | undefined;
  const isAsync = method.constructor.name === 'AsyncFunction';
  return isAsync || declared === undefined || declared.name === 'Promise' || declared.name === 'Object'
    ? 'promise'
    : 'value';
}
