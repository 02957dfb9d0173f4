import { AsyncLocalStorage } from 'node:async_hooks';
import { types } from 'node:util';
import { copier } from '../plan/copy.js';
import { entryOf } from '../plan/multimap.js';
import { prototypesOf, tagOf } from '../plan/plain-data.js';
import type { App } from './scope.js';

/** Code that waits or calls back, and so may be in the middle of something. */
const IS_ASYNC = /\b(async|await|__awaiter|Promise|callback|setTimeout|setInterval)\b|\.then\(/;

/** Code whose state is not in its object's properties. */
const HIDES_STATE = /this\.#|Private(Field)?Get|__privateGet|\.get\(this\)|\[native code]/;

/**
 * What a class's instances are: `data` that can be copied, a `helper` of the app's whose fields can be protected where
 * they are, or `opaque`, as a client, an emitter or a package's own object is.
 */
type Kind = 'data' | 'helper' | 'opaque';

const kinds = new WeakMap<object, Kind>();
const packagePrototypes = new WeakSet<object>();

export function notePackageClass(prototype: object): void {
  packagePrototypes.add(prototype);
}

/** Whether a copy of an instance would act as it does. An enumeration's member, which is compared by identity, would not. */
export function isCopyable(instance: object, app?: Pick<App, 'dataSource'>): boolean {
  const type: unknown = instance.constructor;
  if (typeof type === 'function' && app?.dataSource.hasMetadata(type)) return true;
  return (
    kindOf(instance) === 'data' && !(typeof type === 'function' && Object.values(type).includes(instance))
  );
}

export function isHelper(value: unknown): value is object {
  if (typeof value !== 'object' || value === null || types.isProxy(value) || tagOf(value) !== 'Object')
    return false;
  return prototypesOf(value).length > 0 && Object.isExtensible(value) && kindOf(value) === 'helper';
}

/** Makes deep copies of data, and leaves everything else shared. */
export function dataCopier(app: App): <T>(value: T) => T {
  return copier((instance) => isCopyable(instance, app));
}

/** An event emitter or an observable, as every client with a connection is. */
export function isLive(value: unknown): boolean {
  return (
    typeof value === 'object' &&
    value !== null &&
    (('on' in value && 'emit' in value) || 'subscribe' in value)
  );
}

/** The code of an instance's class and its base classes. */
export function classSourceOf(instance: object): string {
  return prototypesOf(instance)
    .map(({ constructor }) => String(constructor))
    .join('\n');
}

function kindOf(instance: object): Kind {
  return entryOf(kinds, Object.getPrototypeOf(instance) as object, () => {
    const [source, prototypes] = [classSourceOf(instance), prototypesOf(instance)];
    if (isLive(instance) || instance instanceof AsyncLocalStorage || '_onTimeout' in instance)
      return 'opaque';
    if (prototypes.some((prototype) => packagePrototypes.has(prototype) && hasFunctions(prototype)))
      return 'opaque';
    if (source.includes('[native code]')) return 'opaque';
    // An arrow function in a field would go on using the original.
    return IS_ASYNC.test(source) || HIDES_STATE.test(source) || hasFunctions(instance) ? 'helper' : 'data';
  });
}

function hasFunctions(holder: object): boolean {
  return Object.entries(Object.getOwnPropertyDescriptors(holder)).some(
    ([name, { value }]) => typeof value === 'function' && name !== 'constructor',
  );
}
