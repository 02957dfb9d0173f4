import type { A_Indirection, ColumnRef, ParamRef, ResTarget, SortBy } from 'libpg-query';
import { entryOf } from '../../plan/multimap.js';
import type { Statement } from './statement.js';
import type { Span, Tokens } from './tokens.js';
import { collect, namesOf, unwrap } from './tree.js';

/** A name in a statement that may be a function's variable, or a parameter such as `$1`. */
export interface Mention {
  readonly names: readonly string[];
  readonly span: Span;
  /** In an `output` it gives the column its name. There and in a `list`, `name.*` stands for each field. */
  readonly place: 'output' | 'list' | 'value';
  /** It only chooses or sorts rows. */
  readonly inCondition: boolean;
  /** It is part of a query or a write that has a table, and so could be a column. */
  readonly besideTables: boolean;
}

type Surroundings = Pick<Mention, 'place' | 'inCondition' | 'besideTables'>;

const CONDITIONS = [
  'whereClause',
  'havingClause',
  'quals',
  'sortClause',
  'groupClause',
  'limitCount',
  'joinCondition',
  'condition',
];

const cache = new WeakMap<Statement, readonly Mention[]>();

export function mentionsIn(statement: Statement): readonly Mention[] {
  return entryOf(cache, statement, () => findMentions(statement));
}

function findMentions({ node, tokens }: Statement): Mention[] {
  const found: Mention[] = [];
  const outputNames = collect(node, 'ResTarget').map(({ name }) => name);

  const visit = (key: string, value: unknown, around: Surroundings): void => {
    if (typeof value !== 'object' || value === null) return;
    if (Array.isArray(value)) return value.forEach((item) => visit(key, item, around));
    const starred = key === 'A_Indirection' ? starredName(value, tokens) : undefined;
    if (starred) return void found.push({ ...around, ...starred });
    if (key === 'ColumnRef' || key === 'ParamRef') {
      const { fields, number, location } = value as ColumnRef & ParamRef;
      const start = tokens.at(location);
      // In `$1.title` the field is no part of the name.
      let span: Span = [start, fields ? tokens.afterName(start) : start + 1];
      // An output's name must follow any brackets around it.
      while (around.place === 'output' && tokens.is(span[0] - 1, '(') && tokens.is(span[1], ')'))
        span = [span[0] - 1, span[1] + 1];
      return void found.push({ ...around, span, names: fields ? namesOf(fields) : [`$${number}`] });
    }
    // `ORDER BY total` means the output of that name, if there is one.
    const sorted = key === 'SortBy' ? namesOf(unwrap((value as SortBy).node, 'ColumnRef')?.fields) : [];
    if (sorted.length === 1 && outputNames.includes(sorted[0])) return;

    const hasTables = 'fromClause' in value || /^(Update|Delete|Merge)Stmt$/.test(key);
    for (const [childKey, child] of Object.entries(value)) {
      visit(childKey, child, {
        place:
          placeOf(key, value, childKey) ??
          (/^(ColumnRef|List|items)$/.test(childKey) || isStar(childKey, child) ? around.place : 'value'),
        inCondition: around.inCondition || CONDITIONS.includes(childKey),
        besideTables: around.besideTables || hasTables || /^(onConflict|returning)Clause$/.test(childKey),
      });
    }
  };
  visit('', node, { place: 'value', inCondition: false, besideTables: false });
  return found;
}

/** `(name).*` and `$1.*` mean what `name.*` does. */
function starredName(
  indirection: A_Indirection,
  tokens: Tokens,
): Pick<Mention, 'names' | 'span'> | undefined {
  const { arg } = indirection;
  const { fields, number, location }: ColumnRef & ParamRef =
    unwrap(arg, 'ColumnRef') ?? unwrap(arg, 'ParamRef') ?? {};
  if (!isStar('A_Indirection', indirection) || (fields?.length !== 1 && !number)) return undefined;
  let [start, end] = [tokens.at(location), tokens.at(location) + 1];
  for (; tokens.is(end, ')'); end++) start--;
  return { names: [fields ? namesOf(fields)[0]! : `$${number}`, '*'], span: [start, end + 2] };
}

function isStar(key: string, value: unknown): boolean {
  return key === 'A_Indirection' && 'A_Star' in (value as A_Indirection).indirection![0]!;
}

function placeOf(key: string, value: object, childKey: string): Mention['place'] | undefined {
  if (key === 'ResTarget' && childKey === 'val') return (value as ResTarget).name ? 'value' : 'output';
  return childKey === 'valuesLists' || childKey === 'values' || (key === 'RowExpr' && childKey === 'args')
    ? 'list'
    : undefined;
}
