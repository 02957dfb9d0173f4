import type { EffectCall } from '../plan/capture.js';
import { UnserializableError } from '../plan/plain-data.js';
import type { Compensation } from '../postgres/index.js';
import type { ArgumentCodec } from '../scope/arguments/argument-codec.js';
import { compensationType } from '../scope/targets.js';

/** The call that undoes an inline one. A result that cannot be stored is left out, as one that is not known is. */
export function compensationCall(
  { type, target, key, result }: Compensation,
  codec: ArgumentCodec,
): EffectCall {
  const call = { type: compensationType(type), target, ordered: true };
  try {
    return { ...call, args: codec.encode([key, result]) };
  } catch (error) {
    if (!(error instanceof UnserializableError)) throw error;
    return { ...call, args: codec.encode([key]) };
  }
}
