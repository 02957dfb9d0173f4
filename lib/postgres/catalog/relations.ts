import type { Connection } from '../wire/connection.js';
import { arrayOf } from '../wire/sql.js';

const LITERAL = `'(?:[^']|'')*'`;
const MARK = `(${LITERAL}::[^']+?|[^' ]+)`;

/** It matches any other quoted text too, so that nothing inside one is taken for the marks. */
const CYCLE_MARKS = new RegExp(` TO ${MARK} DEFAULT ${MARK} USING |${LITERAL}|"[^"]*"`, 'g');

export interface RelationStatus {
  readonly oid: number;
  readonly isTable: boolean;
  /** Changes with any migration that touches the relation, and with the current role. */
  readonly stamp: string;
  readonly rowSecurity: boolean;
  /** The query of one of the app's own views. */
  readonly viewQuery: string | null;
}

/** Looks up relations by quoted name or by OID. One that does not exist is left out. */
export async function loadStatuses(
  connection: Connection,
  names: Iterable<string>,
): Promise<Map<string, RelationStatus>> {
  const { rows } = await connection.query('SELECT * FROM plannable.relation_status($1)', [arrayOf(names)]);
  const statuses = new Map<string, RelationStatus>();
  for (const [name, oid, table, secured, viewQuery = null, stamp] of rows) {
    const [isTable, rowSecurity] = [table === 't', secured === 't'];
    statuses.set(name!, {
      oid: Number(oid),
      isTable,
      rowSecurity,
      viewQuery: viewQuery && withPlainCycleMarks(viewQuery),
      stamp: stamp!,
    });
  }
  return statuses;
}

/** PostgreSQL prints the marks of a `CYCLE` clause as `'y'::text`, which its own grammar takes only as `text 'y'`. */
function withPlainCycleMarks(query: string): string {
  const plain = (mark: string): string => mark.replace(/^('.*')::(.*)$/s, '$2 $1');
  return query.replaceAll(CYCLE_MARKS, (text, cycle?: string, other?: string) =>
    cycle === undefined ? text : ` TO ${plain(cycle)} DEFAULT ${plain(other!)} USING `,
  );
}
