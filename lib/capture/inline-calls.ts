import { types } from 'node:util';
import type { InlineCall } from '../plan/capture.js';
import { toJson, type Json } from '../plan/json.js';
import { leavesOf } from '../plan/placeholders.js';

export interface InlineRequest extends Omit<InlineCall, 'leaves'> {
  readonly placeholder: () => unknown;
  readonly invoke: (idempotencyKey: string) => unknown;
}

/** Effects whose result the handler needs. A preview answers with placeholders, and an execution makes the calls. */
export interface InlineCalls {
  /** In the order of the plan. */
  readonly calls: readonly InlineCall[];
  call(request: InlineRequest): unknown;
}

/** Inline calls, each with the texts of its answer. */
export class InlineLog {
  readonly calls: InlineCall[] = [];

  /** Returns the answer, which may be a promise. */
  answer(
    { type, compared, compensate }: Omit<InlineCall, 'leaves'>,
    answer: unknown,
    at = this.calls.length,
  ): unknown {
    this.calls[at] = { type, compared, compensate, leaves: {} };
    return whenKnown(answer, (result) => {
      this.calls[at] = { type, compared, compensate, leaves: leavesOf(plain(result)) };
    });
  }
}

export function whenKnown(value: unknown, look: (result: unknown) => void): unknown {
  const seen = (result: unknown): unknown => {
    look(result);
    return result;
  };
  return types.isPromise(value) ? value.then(seen) : seen(value);
}

/** A result such as an HTTP client's response refers to itself, and has no JSON form beyond its `data`. */
function plain(result: unknown): Json {
  try {
    return toJson(result);
  } catch {
    return { data: toJson((result as { data?: unknown }).data) };
  }
}
