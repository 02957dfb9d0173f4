import type { Notice, Played } from './runners.js';

/** What a run must have set off at least once, for its agreement to mean anything. */
export const KINDS = [
  'BEFORE ROW',
  'AFTER ROW',
  'BEFORE STATEMENT',
  'AFTER STATEMENT',
  'WHEN',
  'UPDATE OF',
  'transition table',
  'constraint trigger',
  'deferred trigger',
  'before foreign keys',
  'after foreign keys',
  'by a cascade',
  'by an upsert',
  'by another trigger',
  'by a move between partitions',
  'assignment to NEW',
  'variable',
  'condition',
  'loop',
  'SELECT INTO',
  'FOUND',
  'RAISE',
  'RETURN NULL',
  'audit row',
  'counter',
  'write to a fuzzed table',
  'NOTIFY',
  'EXECUTE USING',
  'TG_ARGV',
  'helper function',
  'function called by a statement',
  'tsvector_update_trigger',
  'moddatetime',
];

/** These need so much to coincide that a run of a few schemas may miss them. */
export const RARE_KINDS = [
  'RETURN NULL',
  'deferred trigger',
  'RAISE',
  'by an upsert',
  'by a move between partitions',
  'moddatetime',
];

/** The kinds of trigger, and of step in a trigger, that PostgreSQL ran for a sequence. */
export function firedIn({ outcomes, notices, contents }: Played, before: Played['contents']): Set<string> {
  const kinds = notices.flatMap((own, at) =>
    own.flatMap((notice) => kindsOf(notice, outcomes[at].statement)),
  );
  // Triggers in C raise no notice, and are known by what they leave.
  const count = (rows: unknown, mark: RegExp) => JSON.stringify(rows).split(mark).length;
  if (count(contents, /':1/) > count(before, /':1/)) kinds.push('tsvector_update_trigger');
  if (count(contents, /<now>/) > count(before, /<now>/)) kinds.push('moddatetime');
  return new Set(kinds);
}

/** A trigger's first notice has its operation as the detail. `where` is the call stack, innermost first. */
function kindsOf({ message, detail: operation, where }: Notice, statement = ''): string[] {
  const callers = where.split('\n').slice(1).join('\n');
  if (message === 'function that writes') return callers ? [] : ['function called by a statement'];
  const kinds = message.split(',');
  if (!operation) return kinds;
  if (/^SQL statement "(UPDATE|DELETE FROM) (ONLY )?"/.test(callers)) kinds.push('by a cascade');
  else if (/function f\d/.test(callers)) kinds.push('by another trigger');
  else if (!callers && kinds[0] === 'BEFORE ROW') {
    if (operation === 'UPDATE' && statement.startsWith('INSERT')) kinds.push('by an upsert');
    if (operation !== 'UPDATE' && statement.startsWith('UPDATE')) kinds.push('by a move between partitions');
  }
  return kinds;
}
