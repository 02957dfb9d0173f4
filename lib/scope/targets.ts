import type { SourceRead } from '../plan/capture.js';
import type { Json } from '../plan/json.js';
import type { ArgumentCodec } from './arguments/argument-codec.js';

/** The `@Effect` and `@Source` methods of this app, by the names that plans and the outbox store. */
export interface EffectTargets {
  readonly names: readonly string[];
  /** Some of them undo inline calls. */
  readonly compensates: boolean;
  readonly codec: ArgumentCodec;
  /** Undefined if the instance is not one of the app's providers. */
  nameOf(instance: object, method: string): string | undefined;
  /** Adds to a call's encoded arguments what its provider can see at this moment, such as the request's language. */
  withContext(args: Json, instance: object, request: object | undefined): Json;
  /** False if `stillValid` says that it is no longer wanted. Without an instance, the provider is resolved anew. */
  deliver(name: string, call: Json, idempotencyKey: string, instance?: object): Promise<boolean>;
  /** Reads a `@Source` again. */
  currentVersion(read: SourceRead, request: object | undefined): Promise<string | null>;
}
