import { copier } from '../plan/copy.js';
import { entryOf } from '../plan/multimap.js';
import { prototypesOf } from '../plan/plain-data.js';
import type { App } from './scope.js';

/** Code that changes a collection or a counter of its own object. */
const KEEPS_DATA = /this\.[\w$]+(\.(set|add|push|delete)\(|\[[^\]]+\]\s*=[^=]|\s*(\+\+|[-+]=))/;

/** Code that waits, calls back, or has state that cannot be read from outside. */
const IS_LIVE =
  /\b(async|await|Promise|callback|setTimeout|setInterval)\b|\.then\(|this\.#|Private(Field)?Get|__privateGet|\[native code]/;

const isDataStructure = new WeakMap<object, boolean>();

/**
 * Whether a copy of an instance would act as it does: an entity, an instance with no methods, or a plain data structure
 * such as a hand-written cache. A client, a lock or an emitter must stay the one object that it is.
 */
export function isCopyable(instance: object, app?: Pick<App, 'dataSource'>): boolean {
  if (typeof instance.constructor === 'function' && app?.dataSource.hasMetadata(instance.constructor))
    return true;
  return entryOf(isDataStructure, Object.getPrototypeOf(instance) as object, () => {
    const source = classSourceOf(instance);
    if (IS_LIVE.test(source) || isLive(instance)) return false;
    const hasBoundMethods = Object.values(Object.getOwnPropertyDescriptors(instance)).some(
      ({ value }) => typeof value === 'function',
    );
    return !hasBoundMethods && (isData(instance) || KEEPS_DATA.test(source));
  });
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

/** Whether an instance only holds values: its classes have no methods, or only those that describe it. */
function isData(instance: object): boolean {
  return prototypesOf(instance).every((prototype) =>
    Object.entries(Object.getOwnPropertyDescriptors(prototype)).every(
      ([name, { value }]) =>
        typeof value !== 'function' || /^(constructor|toJSON|toString|valueOf)$/.test(name),
    ),
  );
}
