const operator = (oid: string): string => `(
  SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = ${oid})`;

const collation = (oid: string): string => `(
  SELECT format('%s.%I', collnamespace::regnamespace, collname) FROM pg_collation
  WHERE oid = ${oid} AND collname <> 'default')`;

const keyAction = (code: string): string => `CASE ${code}
  WHEN 'a' THEN 'no action' WHEN 'r' THEN 'restrict' WHEN 'c' THEN 'cascade'
  WHEN 'n' THEN 'set null' ELSE 'set default' END`;

const COLUMNS = `
  SELECT a.attname AS name, a.attnum AS number, a.attnotnull AS "notNull", a.attidentity <> '' AS identity,
    format_type(a.atttypid, a.atttypmod) AS type,
    format_type(base.oid, -1) || CASE WHEN base.is_array THEN '[]' ELSE '' END AS "baseType",
    base.is_array AS array,
    CASE WHEN base.typname IN ('varchar', 'bpchar', 'bit', 'varbit') AND base.modifier >= 0
      THEN json_build_object('type', base.typname, 'modifier', base.modifier) END AS length,
    ${collation('a.attcollation')} AS collation,
    CASE WHEN a.attgenerated = ''
      THEN coalesce(pg_get_expr(d.adbin, d.adrelid), pg_get_expr(t.typdefaultbin, 0)) END AS default,
    CASE WHEN a.attgenerated <> '' THEN pg_get_expr(d.adbin, d.adrelid) END AS generated,
    owned.sequence::regclass::text AS sequence,
    CASE WHEN has_sequence_privilege(owned.sequence, 'SELECT, USAGE')
      THEN coalesce(pg_sequence_last_value(owned.sequence) > 5e8, false) ELSE false END AS "highSequence",
    CASE WHEN base.typname = 'bool' THEN 'boolean'
      WHEN base.typname IN ('int2', 'int4', 'float4', 'float8') THEN 'number'
      WHEN base.typname IN ('json', 'jsonb') THEN 'json'
      WHEN base.typname IN ('timestamp', 'timestamptz') THEN 'timestamp' ELSE 'text' END AS kind,
    CASE WHEN base.is_array THEN NULL
      WHEN base.typname IN ('int2', 'int4', 'int8') THEN 'integer'
      WHEN base.typname = 'uuid' THEN 'uuid'
      WHEN base.typname IN ('text', 'varchar')
        AND (SELECT collisdeterministic FROM pg_collation WHERE oid = a.attcollation) THEN 'text' END AS equality,
    base.typcategory <> 'G' AND base.typname NOT IN ('json', 'jsonpath', 'xml') AS groupable
  FROM pg_attribute a
  JOIN pg_type t ON t.oid = a.atttypid
  LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
  LEFT JOIN LATERAL (
    SELECT s.seqrelid AS sequence FROM pg_depend p JOIN pg_sequence s ON s.seqrelid = p.objid
    WHERE p.refclassid = 'pg_class'::regclass AND p.refobjid = a.attrelid AND p.refobjsubid = a.attnum
      AND p.classid = 'pg_class'::regclass LIMIT 1) owned ON true
  CROSS JOIN LATERAL (
    WITH RECURSIVE layer(oid, modifier, is_array, depth) AS (
      SELECT a.atttypid, a.atttypmod, false, 0
      UNION ALL
      SELECT CASE WHEN y.typtype = 'd' THEN y.typbasetype ELSE y.typelem END,
        greatest(layer.modifier, y.typtypmod), layer.is_array OR y.typtype <> 'd', depth + 1
      FROM layer JOIN pg_type y USING (oid) WHERE y.typtype = 'd' OR y.typcategory = 'A')
    SELECT layer.*, y.typname, y.typcategory FROM layer JOIN pg_type y USING (oid) ORDER BY depth DESC LIMIT 1) base
  WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped
  ORDER BY a.attnum`;

/** A check on one partition applies only to the rows within that partition's bound. */
const CHECKS = `
  SELECT conname AS name,
    CASE WHEN tree.bound IS NULL THEN '' ELSE format('NOT %s OR ', tree.bound) END
      || pg_get_expr(conbin, conrelid) AS expression
  FROM tree JOIN constraints ON conrelid = tree.oid
  WHERE contype = 'c' AND (tree.oid = $1 OR coninhcount = 0)
  ORDER BY conname COLLATE "C"`;

const INDEXES = `
  SELECT c.relname AS name, x.conexclop IS NOT NULL AS exclusion,
    nullif(concat_ws(' AND ', tree.bound, '(' || pg_get_expr(i.indpred, i.indrelid) || ')'), '') AS predicate,
    coalesce((to_jsonb(i) ->> 'indnullsnotdistinct')::boolean, false) AS "nullsEqual",
    coalesce((to_jsonb(x) ->> 'conperiod')::boolean, false) AS "withoutOverlaps",
    coalesce(x.condeferrable, false) AS deferrable, coalesce(x.condeferred, false) AS deferred,
    (SELECT json_agg(json_build_object(
        'label', pg_get_indexdef(i.indexrelid, k + 1, false),
        'expression', concat('(', pg_get_indexdef(i.indexrelid, k + 1, false), ')',
          ' COLLATE ' || ${collation('i.indcollation[k]')}),
        'columnName', (SELECT attname FROM pg_attribute
          WHERE attrelid = i.indrelid AND attnum = i.indkey[k] AND attcollation = i.indcollation[k]),
        'operator', ${operator(`coalesce(x.conexclop[k + 1], (
          SELECT amopopr FROM pg_opclass o JOIN pg_amop ON amopfamily = o.opcfamily AND amopstrategy = 3
            AND amoplefttype = o.opcintype AND amoprighttype = o.opcintype WHERE o.oid = i.indclass[k]))`)}) ORDER BY k)
      FROM generate_series(0, i.indnkeyatts - 1) k) AS keys
  FROM tree JOIN pg_index i ON i.indrelid = tree.oid
  JOIN pg_class c ON c.oid = i.indexrelid
  LEFT JOIN pg_constraint x ON x.conrelid = i.indrelid AND x.conindid = i.indexrelid AND x.contype IN ('p', 'u', 'x')
  WHERE (i.indisunique OR i.indisexclusion) AND i.indisready AND (tree.oid = $1 OR NOT c.relispartition)
  ORDER BY i.indexrelid`;

type KeySide = 'conrelid' | 'confrelid';

/** The names of the triggers that enforce a foreign key: its checks on the child, or its actions on the parent. */
const keyTriggers = (side: KeySide): string => (side === 'conrelid' ? '%\\_c\\_%' : '%\\_a\\_%');

/**
 * PostgreSQL clones a foreign key for each partition. Clones for the other table's partitions are left out, and so is
 * a key whose triggers on this table are disabled.
 */
const foreignKeys = (side: KeySide): string => `
  SELECT conname AS name, conrelid::int8 AS child, conkey AS "childColumns",
    confrelid::int8 AS parent, confkey AS "parentColumns",
    ARRAY(SELECT ${operator('op')} FROM unnest(conpfeqop) op) AS operators,
    ${keyAction('confdeltype')} AS "onDelete", ${keyAction('confupdtype')} AS "onUpdate",
    coalesce(nullif(to_jsonb(k) -> 'confdelsetcols', 'null'), to_jsonb(conkey)) AS "deleteSets",
    (WITH RECURSIVE clone AS (
        SELECT k.oid, k.conname, k.confrelid UNION ALL
        SELECT p.oid, p.conname, p.confrelid FROM clone JOIN pg_constraint p ON p.conparentid = clone.oid AND p.conrelid = k.conrelid)
      SELECT json_object_agg(relname, clone.conname) FROM clone JOIN pg_class ON pg_class.oid = clone.confrelid) AS "partitionNames",
    confmatchtype = 'f' AS "matchFull", condeferrable AS deferrable, condeferred AS deferred
  FROM constraints k
  WHERE contype = 'f' AND ${side} = $1
    AND NOT EXISTS (SELECT FROM pg_constraint p WHERE p.oid = k.conparentid AND p.${side} = $1)
    AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgconstraint = k.oid AND tgrelid = $1 AND tgenabled IN ('D', 'R')
      AND tgname LIKE '${keyTriggers(side)}')
  ORDER BY (SELECT min(tgname::text COLLATE "C") FROM pg_trigger WHERE tgconstraint = k.oid
    AND tgname LIKE '${keyTriggers(side)}'), k.oid`;

/**
 * In firing order. Row triggers are those of each partition that holds rows, and statement triggers the table's own.
 * PostgreSQL 14 marks a partition's copy of a trigger as internal.
 */
const TRIGGERS = `
  SELECT tgname AS name, tgtype & 1 > 0 AS "perRow", tgtype & 2 > 0 AS before,
    ARRAY(SELECT event FROM (VALUES (4, 'insert'), (8, 'delete'), (16, 'update')) e(flag, event)
      WHERE tgtype & flag > 0) AS events,
    ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = tgrelid AND attnum = ANY (tgattr)) AS columns,
    json_build_object('oid', tgrelid::int8, 'schema', nspname, 'relation', relname) AS on,
    tgparentid <> 0 AS inherited, tgfoid::int8 AS function, pg_get_triggerdef(t.oid) AS definition,
    tgoldtable AS "oldTable", tgnewtable AS "newTable", tgdeferrable AS deferrable, tginitdeferred AS deferred
  FROM tree JOIN pg_trigger t ON tgrelid = tree.oid
  JOIN pg_class c ON c.oid = tgrelid JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE (NOT tgisinternal OR tgparentid <> 0 AND tgfoid::regproc::text !~ 'RI_FKey|unique_key_recheck')
    AND tgenabled IN ('O', 'A')
    AND CASE WHEN tgtype & 1 = 0 THEN tgrelid = $1 ELSE c.relkind <> 'p' END
  ORDER BY tgname COLLATE "C"`;

const PARTITIONS = `
  SELECT nspname AS schema, relname AS relation, coalesce(tree.bound, 'true') AS bound,
    (SELECT coalesce(json_object_agg(whole.relname, part.relname), '{}')
      FROM pg_index i JOIN pg_class part ON part.oid = i.indexrelid,
        pg_partition_ancestors(i.indexrelid) a JOIN pg_class whole ON whole.oid = a.relid
      WHERE i.indrelid = tree.oid) AS indexes
  FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind <> 'p'`;

const BRANCHES = `
  SELECT nspname AS schema, relname AS relation, coalesce(pg_get_partition_constraintdef(relid), 'true') AS bound
  FROM pg_partition_tree($1::oid) JOIN pg_class c ON c.oid = relid JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE level > 0 AND NOT isleaf ORDER BY level DESC`;

const UNSUPPORTED_REASON = `CASE
  WHEN c.relpersistence = 't' THEN 'a temporary table'
  WHEN c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = $1) THEN 'a table that others inherit from'
  WHEN EXISTS (SELECT FROM tree JOIN pg_class p USING (oid) WHERE p.relkind = 'f') THEN 'a foreign table'
  WHEN EXISTS (SELECT FROM constraints k WHERE to_jsonb(k) ->> 'conperiod' = 'true' AND contype = 'f')
    THEN 'a table with a temporal foreign key'
  WHEN EXISTS (SELECT FROM tree JOIN constraints ON tree.oid IN (conrelid, confrelid)
      WHERE tree.oid <> $1 AND contype = 'f' AND conparentid = 0)
    OR EXISTS (SELECT FROM tree JOIN pg_attribute part ON part.attrelid = tree.oid
      JOIN pg_attribute whole ON whole.attrelid = $1 AND whole.attname = part.attname
      WHERE part.attnotnull AND NOT whole.attnotnull)
    THEN 'a table whose partitions have foreign keys or NOT NULL columns of their own' END`;

const list = (query: string): string => `(SELECT coalesce(json_agg(item), '[]') FROM (${query}) item)`;

/** Everything about one table, as JSON. Fields that only newer servers have are read through `to_jsonb`. */
export const TABLE_QUERY = `
  WITH tree AS (
    SELECT $1::oid AS oid, NULL AS bound
    UNION SELECT relid, pg_get_partition_constraintdef(relid) FROM pg_partition_tree($1::oid) WHERE level > 0
  ), constraints AS (
    SELECT * FROM pg_constraint k
    WHERE (conrelid IN (SELECT oid FROM tree) OR confrelid IN (SELECT oid FROM tree))
      AND to_jsonb(k) ->> 'conenforced' IS DISTINCT FROM 'false'
  )
  SELECT json_build_object(
    'schema', n.nspname, 'relation', c.relname,
    'keyColumns', coalesce((SELECT conkey FROM constraints WHERE conrelid = $1 AND contype = 'p'), '{}'),
    'columns', ${list(COLUMNS)},
    'checks', ${list(CHECKS)},
    'indexes', ${list(INDEXES)},
    'outgoing', ${list(foreignKeys('conrelid'))},
    'incoming', ${list(foreignKeys('confrelid'))},
    'triggers', ${list(TRIGGERS)},
    'rules', ARRAY(SELECT CASE ev_type WHEN '2' THEN 'update' WHEN '3' THEN 'insert' ELSE 'delete' END
      FROM pg_rewrite WHERE ev_class = $1 AND ev_enabled IN ('O', 'A')),
    'partitions', CASE WHEN c.relkind = 'p' THEN ${list(PARTITIONS)} END,
    'branches', ${list(BRANCHES)},
    'bound', pg_get_partition_constraintdef(c.oid),
    'root', (WITH RECURSIVE up(oid, depth) AS (
        SELECT c.oid, 0 UNION ALL SELECT inhparent, depth + 1 FROM up JOIN pg_inherits ON inhrelid = up.oid)
      SELECT oid::int8 FROM up ORDER BY depth DESC LIMIT 1),
    'unsupportedReason', ${UNSUPPORTED_REASON})
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.oid = $1`;
