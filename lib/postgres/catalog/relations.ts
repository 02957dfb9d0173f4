import type { Connection } from '../connection.js';
import { arrayOf } from '../sql.js';

export interface RelationStatus {
  readonly oid: number;
  readonly isTable: boolean;
  /** Changes with any migration that touches the relation, and with the current role. */
  readonly stamp: string;
  readonly rowSecurity: boolean;
  /** The query of one of the app's own views. */
  readonly viewQuery: string | null;
}

/** Every catalog row that describes a relation is rewritten, with a new `xmin`, when its part changes. */
const STATUS = `
  SELECT wanted.name, c.oid, c.relkind IN ('r', 'p', 'f'), row_security_active(c.oid),
    CASE WHEN c.relkind = 'v' AND c.oid >= 16384 THEN pg_get_viewdef(c.oid) END,
    (SELECT concat_ws(':', c.oid, c.relnamespace::regnamespace, current_user, count(*), sum(version::text::int8))
      FROM unnest(c.oid || CASE WHEN c.relkind = 'p' THEN ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)) END) member,
      LATERAL (
        SELECT xmin FROM pg_class WHERE oid = member
        UNION ALL SELECT unnest(ARRAY[xmin, (SELECT xmin FROM pg_type WHERE oid = atttypid)])
          FROM pg_attribute WHERE attrelid = member AND attnum > 0
        UNION ALL SELECT xmin FROM pg_attrdef WHERE adrelid = member
        UNION ALL SELECT xmin FROM pg_constraint WHERE conrelid = member
        UNION ALL SELECT unnest(ARRAY[xmin, (SELECT xmin FROM pg_class WHERE oid = indexrelid)])
          FROM pg_index WHERE indrelid = member
        UNION ALL SELECT unnest(ARRAY[xmin, (SELECT xmin FROM pg_constraint WHERE oid = tgconstraint)])
          FROM pg_trigger WHERE tgrelid = member
        UNION ALL SELECT xmin FROM pg_rewrite WHERE ev_class = member
        UNION ALL SELECT xmin FROM pg_inherits WHERE inhparent = member
        UNION ALL SELECT xmin FROM pg_inherits WHERE inhrelid = member) versions(version))
  FROM unnest($1::text[]) wanted(name)
  JOIN pg_class c ON c.oid = CASE WHEN wanted.name LIKE '"%' THEN to_regclass(wanted.name)::oid ELSE wanted.name::oid END`;

/** Looks up relations by quoted name or by OID. One that does not exist is left out. */
export async function loadStatuses(
  connection: Connection,
  names: Iterable<string>,
): Promise<Map<string, RelationStatus>> {
  const { rows } = await connection.query(STATUS, [arrayOf(names)]);
  return new Map(
    rows.map(([name, oid, isTable, rowSecurity, viewQuery = null, stamp]) => [
      name!,
      {
        oid: Number(oid),
        isTable: isTable === 't',
        rowSecurity: rowSecurity === 't',
        viewQuery,
        stamp: stamp!,
      },
    ]),
  );
}
