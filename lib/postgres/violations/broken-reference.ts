import type { Redactor } from '../../plan/redact/redactor.js';
import { pick, type Row, type ViewOf } from '../../plan/table.js';
import type { Table } from '../catalog/table.js';

const NAMED_ROWS = 5;

type Side = Readonly<{ table: Table; columns: readonly number[] }>;

/** The rows behind a predicted foreign-key violation. */
export interface BrokenReference {
  readonly fault: 'missing parent' | 'still referenced';
  readonly parent: Side;
  readonly child: Side;
  /** The rows of the child table that would be left without a parent. */
  readonly rows: readonly Row[];
  /** False if the search for them stopped at a limit. */
  readonly complete: boolean;
}

/** What decides how a row may be named. */
export interface RowNaming {
  readonly viewOf: ViewOf;
  readonly redactor: Redactor;
  /** Values that stand for generated ids, and so name no real row. */
  readonly provisional: ReadonlySet<string>;
}

/** Kept beside the error, since the app must get the error as PostgreSQL would give it. */
export const brokenReferences = new WeakMap<object, BrokenReference>();

/** Names the rows that block a delete, or the parent that is missing. Keys appear only where a plan would show them. */
export function describeReference(
  { fault, parent, child, rows, complete }: BrokenReference,
  { viewOf, redactor, provisional }: RowNaming,
): Readonly<{ message: string; repair: string }> {
  const [parents, children] = [parent.table.name, child.table.name];
  const key = child.columns.map((at) => `${children}.${child.table.columns[at]!.name}`).join(', ');
  const shownKey = (row: Row, columns: readonly number[]): string[] | undefined =>
    pick(row, columns).some((cell) => cell === null || provisional.has(cell))
      ? undefined
      : redactor.cells(viewOf(child.table), row, columns);

  const referred = shownKey(rows[0]!, child.columns);
  const parentRow = referred ? [parents, ...referred].join('/') : `a row of ${parents}`;

  if (fault === 'missing parent') {
    const names = parent.columns.map((at) => parent.table.columns[at]!.name).join(', ');
    return {
      message: `${key} refers to ${parentRow}, which does not exist.`,
      repair: `Give ${key} the ${names} of a row of ${parents} that exists, or create that row first.`,
    };
  }

  const named = rows.slice(0, NAMED_ROWS).flatMap((row) => {
    const shown = shownKey(row, child.table.key);
    return shown?.length ? [[children, ...shown].join('/')] : [];
  });
  const count = `${complete ? '' : 'at least '}${rows.length} ${rows.length === 1 ? 'row' : 'rows'}`;
  const list =
    named.length > 0 ? `: ${named.join(', ')}${named.length < rows.length ? ' and others' : ''}` : '';
  return {
    message: `${key} still refers to ${parentRow}, in ${count}${list}.`,
    repair: `Delete those rows of ${children} first, or point ${key} at another row of ${parents}.`,
  };
}
