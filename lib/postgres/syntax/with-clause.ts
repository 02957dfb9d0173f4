import type { Node, WithClause } from 'libpg-query';
import type { Span, Tokens } from './tokens.js';
import { collect, unwrap, unwrapAll } from './tree.js';

/** One `name AS (...)` of a `WITH`. */
export interface Cte {
  readonly name: string;
  readonly node: Node;
  readonly isWrite: boolean;
  readonly span: Span;
  /** What is in its brackets. */
  readonly body: Span;
}

/** The `WITH` of a query or a write, and the span from that word to the end of its list. */
export function withClauseOf(
  tokens: Tokens,
  node: Node,
): Readonly<{ ctes: Cte[]; recursive: boolean; span: Span }> | undefined {
  const { withClause } = Object.values(node)[0] as { withClause?: WithClause };
  if (!withClause) return undefined;
  const next = (from: number, word: string): number => tokens.find([from, tokens.all[1]], word);
  const ctes = unwrapAll(withClause.ctes, 'CommonTableExpr').map((cte): Cte => {
    const start = tokens.at(cte.location);
    const open = next(next(start, 'as'), '(');
    const lastOption = cte.cycle_clause ? 'using' : cte.search_clause && 'set';
    return {
      name: cte.ctename!,
      node: cte.ctequery!,
      isWrite: !unwrap(cte.ctequery, 'SelectStmt'),
      span: [start, lastOption ? next(open, lastOption) + 2 : tokens.after(open)],
      body: tokens.inside(open),
    };
  });
  const span = [tokens.at(withClause.location), ctes.at(-1)!.span[1]] as const;
  return { ctes, recursive: withClause.recursive ?? false, span };
}

/** Those of these CTEs that a tree names, in the order in which it names them. */
export function ctesNamedIn(tree: unknown, ctes: readonly Cte[]): Cte[] {
  const names = collect(tree, 'RangeVar').flatMap(({ schemaname, relname }) => (schemaname ? [] : relname!));
  return [...new Set(names)].flatMap((name) => ctes.find((cte) => cte.name === name) ?? []);
}
