import type { EffectCall, SourceRead } from '../plan/capture.js';
import type { Json } from '../plan/json.js';
import type { ArgumentCodec } from './arguments/argument-codec.js';

/** One try at a stored call. */
export interface Delivery {
  readonly idempotencyKey: string;
  /** The provider that the call was made on. Without one, the provider is resolved anew. */
  readonly instance: object | undefined;
  /** Aborted once nobody waits for the try. The method is then not called, or its observable is unsubscribed. */
  readonly signal: AbortSignal;
}

/** The type under which the calls that undo an inline effect are queued. */
export function compensationType(type: string): string {
  return `${type}_compensated`;
}

/** The `@Effect` and `@Source` methods of this app, by the names that plans and the outbox store. */
export interface EffectTargets {
  /** Some of them are effects. */
  readonly delivers: boolean;
  /** Some of them undo inline calls. */
  readonly compensates: boolean;
  readonly codec: ArgumentCodec;
  /** Undefined if the instance is not one of the app's providers. */
  nameOf(instance: object, method: string): string | undefined;
  /** Adds to a call's encoded arguments what its provider can see at this moment, such as the request's language. */
  withContext(args: Json, instance: object, request: object | undefined): Json;
  /** The present name of the method for a stored call. Undefined if this app has none. */
  methodFor(call: Pick<EffectCall, 'type' | 'target'>): string | undefined;
  /** Calls a method that `methodFor` has named. False if `stillValid` says that the call is no longer wanted. */
  deliver(name: string, call: Json, delivery: Delivery): Promise<boolean>;
  /** Reads a `@Source` again. */
  currentVersion(read: SourceRead, request: object | undefined): Promise<string | null>;
}
