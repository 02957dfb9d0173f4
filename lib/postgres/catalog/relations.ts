import type { Connection } from '../wire/connection.js';
import { arrayOf } from '../wire/sql.js';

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
    statuses.set(name!, { oid: Number(oid), isTable, rowSecurity, viewQuery, stamp: stamp! });
  }
  return statuses;
}
