import type { MergeWhenClause } from 'libpg-query';
import type { Action } from '../../plan/plan.js';
import type { Statement } from './statement.js';
import type { Span, Tokens } from './tokens.js';
import { unwrap, unwrapAll } from './tree.js';

/** One `WHEN ... THEN` of a `MERGE`. An absent part is an empty span. */
export interface MergeBranch {
  readonly node: MergeWhenClause;
  /** Undefined for `DO NOTHING`. */
  readonly action: Action | undefined;
  readonly condition: Span;
  /** What follows the word `UPDATE` or `INSERT`. */
  readonly rest: Span;
}

export interface MergeClauses {
  /** The table with its alias. */
  readonly target: Span;
  readonly source: Span;
  readonly on: Span;
  readonly branches: readonly MergeBranch[];
}

const ACTIONS: Readonly<Record<string, Action>> = {
  CMD_INSERT: 'insert',
  CMD_UPDATE: 'update',
  CMD_DELETE: 'delete',
};

export function mergeClausesOf({ tokens, node }: Statement): MergeClauses {
  const { relation, mergeWhenClauses } = unwrap(node, 'MergeStmt')!;
  const table = tokens.at(relation!.location);
  const end = tokens.find([table, tokens.all[1]], 'returning');
  const using = tokens.find([table, end], 'using');
  const whens = outsideCase(tokens, [using, end], 'when');
  // The source may be a join, with an `ON` of its own.
  const on = outsideCase(tokens, [using, whens[0]!], 'on').at(-1)!;
  const branches = unwrapAll(mergeWhenClauses, 'MergeWhenClause').map((branch, at): MergeBranch => {
    const [start, stop] = [whens[at]!, whens[at + 1] ?? end];
    const then = outsideCase(tokens, [start, stop], 'then')[0]!;
    return {
      node: branch,
      action: ACTIONS[branch.commandType!],
      condition: [Math.min(tokens.find([start, then], 'and') + 1, then), then],
      rest: [then + 2, stop],
    };
  });
  return {
    target: [tokens.back(table - 1, 'into') + 1, using],
    source: [using + 1, on],
    on: [on + 1, whens[0]!],
    branches,
  };
}

/** Each occurrence of a word that is neither in brackets nor in a `CASE`. */
function outsideCase(tokens: Tokens, [start, end]: Span, word: string): number[] {
  const found: number[] = [];
  for (let [at, depth] = [start, 0]; at < end; at = tokens.after(at)) {
    if (tokens.is(at, 'case')) depth++;
    else if (tokens.is(at, 'end')) depth--;
    else if (depth === 0 && tokens.is(at, word)) found.push(at);
  }
  return found;
}
