/**
 * Wraps a catalog query that every run makes in a function. Planning it costs ten times as much as running it, and a
 * function keeps its plan without the session state that a prepared statement would need.
 */
function withCachedPlan(signature: string, columns: string, query: string): string {
  return `CREATE FUNCTION plannable.${signature} RETURNS TABLE (${columns})
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
#variable_conflict use_column
BEGIN RETURN QUERY ${query};
END $$`;
}

/** Looks up relations. The stamp sums the `xmin` of each catalog row that describes one, so any DDL on it shows. */
export const RELATION_STATUS_1 = withCachedPlan(
  'relation_status(text[])',
  'name text, oid oid, is_table boolean, row_security boolean, view_query text, stamp text',
  `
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
  JOIN pg_class c ON c.oid = CASE WHEN wanted.name LIKE '"%' THEN to_regclass(wanted.name)::oid ELSE wanted.name::oid END`,
);

/** The tables on which this transaction holds a write lock, other than these and their partitions. */
export const OTHERS_WRITTEN_1 = withCachedPlan(
  'others_written(oid[])',
  'name regclass',
  `
  SELECT c.oid::regclass FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
  WHERE l.pid = pg_backend_pid() AND l.mode NOT IN ('AccessShareLock', 'RowShareLock', 'SIReadLock')
    AND c.relkind IN ('r', 'p', 'f') AND c.relnamespace <> 'plannable'::regnamespace
    AND NOT ARRAY(SELECT c.oid UNION SELECT relid::oid FROM pg_partition_ancestors(c.oid)
      UNION SELECT relid::oid FROM pg_partition_tree(c.oid)) && $1::oid[]`,
);
