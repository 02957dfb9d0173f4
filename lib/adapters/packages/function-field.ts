import { types } from 'node:util';
import { isKnownWrapper } from '../../plan/proxy-target.js';

type Callable = (...args: unknown[]) => unknown;

/** A field or a map's entry that holds a function. A closure cannot be patched, so an adapter replaces it there. */
export class FunctionField {
  constructor(
    readonly value: Callable,
    readonly replace: (value: Callable) => void,
  ) {}
}

/** Looks at no more than `width` fields, and calls no getter. */
export function functionFieldsOf(holder: object, width: number): FunctionField[] {
  if (ArrayBuffer.isView(holder) || (Array.isArray(holder) && holder.length > width)) return [];
  if (types.isMap(holder)) {
    const entries = holder.size > width ? [] : [...Map.prototype.entries.call(holder)];
    return entries.flatMap(([key, value]) => fieldOf(value, (other) => holder.set(key, other)));
  }
  return Object.keys(holder)
    .slice(0, width)
    .flatMap((key) =>
      fieldOf(Object.getOwnPropertyDescriptor(holder, key)?.value, (other) =>
        Reflect.set(holder, key, other),
      ),
    );
}

function fieldOf(value: unknown, replace: FunctionField['replace']): FunctionField[] {
  return typeof value === 'function' && (!types.isProxy(value) || isKnownWrapper(value))
    ? [new FunctionField(value as Callable, replace)]
    : [];
}
