import { types } from 'node:util';
import type { InlineCall } from '../plan/capture.js';
import type { Findings } from '../plan/issue.js';
import { toJson, type Json } from '../plan/json.js';
import { leavesOf } from '../plan/unknowns/placeholders.js';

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
      this.calls[at] = { type, compared, compensate, leaves: leavesOf(resultAsJson(result)) };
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

/** A result as JSON. Of one that refers to itself, as an HTTP client's response does, only its `data` is kept. */
export function resultAsJson(result: unknown): Json {
  try {
    return toJson(result);
  } catch {
    return { data: toJson((result as { data?: unknown }).data) };
  }
}

/** Answers inline effects with their placeholders. */
export class PlaceholderCalls implements InlineCalls {
  readonly #log = new InlineLog();

  constructor(private readonly findings: Findings) {}

  /** The calls, with only the unknown parts of each answer: those that do not repeat its arguments. */
  get calls(): InlineCall[] {
    return this.#log.calls.map((call) => {
      const given = new Set(Object.values(leavesOf(JSON.parse(call.compared) as Json)));
      const unknown = Object.entries(call.leaves).filter(([, text]) => !given.has(text));
      return { ...call, leaves: Object.fromEntries(unknown) };
    });
  }

  call(request: InlineRequest): unknown {
    const { type, compensate, placeholder } = request;
    const undo = compensate ? 'It is compensated' : 'Nothing undoes it';
    this.findings.assume(
      type,
      `${type} is called during execution, and answers as its placeholder did. ${undo} if the plan is then not committed.`,
    );
    return this.#log.answer(request, placeholder());
  }
}
