import type { Method } from '../../scope/effect.js';
import { wrapSource, type SourceDefinition } from '../../scope/source.js';
import { returnKind, withMetadataOf } from './effect.js';
import { MethodMetadata } from './method-metadata.js';

export interface SourceOptions<Result = never> {
  /** Its name in manifests and conflicts. */
  readonly name: string;
  /** A marker that changes whenever the result does, such as an ETag. Execution reads again and compares it. */
  readonly version?: (result: Result) => string | number;
  /** How long a result with no version may be relied on, in milliseconds, under `bounded-staleness`. */
  readonly maxAge?: number;
}

export const sourceMethods = new MethodMetadata<SourceDefinition>('source');

/** Marks a provider's method that only reads the outside world. It runs in a preview, and joins the manifest. */
export function Source<Result>(options: SourceOptions<Result>): MethodDecorator {
  return (prototype, key, descriptor: PropertyDescriptor) => {
    const [method, original] = [String(key), descriptor.value as Method];
    const returns = returnKind(prototype, method, original);
    const definition = { ...(options as SourceOptions<unknown>), method, returns };
    sourceMethods.set(prototype, method, definition);
    descriptor.value = withMetadataOf(original, wrapSource(original, definition));
  };
}
