import { inspect, types } from 'node:util';
import { entryOf } from './multimap.js';

/** A factory that returns another provider adds a proxy around that provider's own. */
const MOST_LAYERS = 8;

const targets = new WeakMap<object, object>();

/**
 * The object behind a proxy that instrumentation, such as @nestjs/observe, has put around a provider. Any other value
 * is returned as it is. Code holds now the proxy and now the object, so compare, inspect and patch this. Calls should
 * still go through the proxy, which may trace them.
 */
export function unwrapped<T>(value: T): T {
  if (!types.isProxy(value)) return value;
  const proxy = value as object;
  return entryOf(targets, proxy, () => {
    try {
      const target = targetOf(proxy);
      return target && !isEmpty(target) ? target : proxy;
    } catch {
      // Some proxies throw at any touch, as nestjs-cls's do outside a request.
      return proxy;
    }
  }) as T;
}

/** Whether `unwrapped` has already seen through this proxy. It runs none of the proxy's traps. */
export function isKnownWrapper(proxy: object): boolean {
  return (targets.get(proxy) ?? proxy) !== proxy;
}

/**
 * JavaScript has no way to a proxy's target, but Node's `inspect` calls the target's own inspection method on it.
 * Undefined for a proxy that does not show its target's properties, and so stands for something else.
 */
function targetOf(proxy: object): object | undefined {
  const found: object[] = [];
  const reveal = function (this: object): string {
    found.push(this);
    return '';
  };
  const own = Reflect.getOwnPropertyDescriptor(proxy, inspect.custom);
  if (!Reflect.defineProperty(proxy, inspect.custom, { value: reveal, configurable: true })) return undefined;
  try {
    if (Reflect.getOwnPropertyDescriptor(proxy, inspect.custom)?.value === reveal)
      inspect(proxy, { showProxy: true, customInspect: true, depth: MOST_LAYERS });
    return found[0];
  } finally {
    if (own) Reflect.defineProperty(proxy, inspect.custom, own);
    else Reflect.deleteProperty(proxy, inspect.custom);
  }
}

/** A proxy around `{}` makes up all that it gives, as a lazy client does. */
function isEmpty(target: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(target);
  return Reflect.ownKeys(target).length === 0 && (!prototype || !Object.getPrototypeOf(prototype));
}
