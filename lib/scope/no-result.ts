import { Blocker, type Findings } from '../plan/issue.js';

const NO_RESULT = Symbol.for('nestjs-plannable.no-result');

/** How `await`, Nest and rxjs ask whether a handler's result is a promise, an observable, a stream or a scheduler. */
const PROBES = new Set<PropertyKey>(['then', 'lift', 'schedule', Symbol.asyncIterator, Symbol.toStringTag]);

const MAKE_INLINE =
  'Add inline: { placeholder } to its @Effect, or move the code that needs the result into the method.';

/** Has no members, and is not that of a plain object, whose fields a client would copy. */
const PROTOTYPE = Object.create(null) as object;

/** What a deferred effect returns in a preview. It may be awaited and passed on, but a look at it blocks the plan. */
export function noResult(findings: Findings, effect: string, repair = MAKE_INLINE): unknown {
  const used = (): undefined => {
    const message = `The handler uses the result of ${effect}, which runs only after commit.`;
    findings.refuse(new Blocker('effect_result_used', message, repair));
  };
  return new Proxy(Object.create(PROTOTYPE) as object, {
    get: (_target, property) => {
      if (property === NO_RESULT) return true;
      if (PROBES.has(property)) return undefined;
      used();
      return property === Symbol.toPrimitive ? () => '' : undefined;
    },
    ownKeys: () => used() ?? [],
    has: () => used() ?? false,
  });
}

/** `return this.mailer.send()` is a way to return nothing, as is returning several such results in a list. */
export function withoutNoResult(value: unknown): unknown {
  if (isNoResult(value)) return undefined;
  return Array.isArray(value) && value.every(isNoResult) ? value.map(() => undefined) : value;
}

function isNoResult(value: unknown): boolean {
  return typeof value === 'object' && value !== null && (value as { [NO_RESULT]?: true })[NO_RESULT] === true;
}
