import type { DataSource, EntityManager } from 'typeorm';

/** Column name to value, in PostgreSQL's own text form. */
export type DumpedRow = Record<string, string | null>;

/** Tables and sequences by `schema.name`. */
export interface Dump {
  tables: Record<string, DumpedRow[]>;
  sequences: Record<string, { last_value: string; is_called: boolean }>;
}

interface Relation {
  name: string;
  quoted: string;
  kind: 'r' | 'm' | 'S';
  columns: string[];
}

// A partitioned table holds no rows of its own: they are listed under its partitions.
const RELATIONS = `
  SELECT n.nspname || '.' || c.relname AS name,
         format('%I.%I', n.nspname, c.relname) AS quoted,
         c.relkind::text AS kind,
         ARRAY(SELECT a.attname::text FROM pg_attribute a
               WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum) AS columns
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'm', 'S') AND c.relispopulated
    AND n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', 'plannable')
  ORDER BY n.nspname, c.relname`;

/**
 * Everything the app has stored, from one snapshot and in a stable order.
 * It shares no code with the library, so that it can judge it.
 */
export function dump(dataSource: DataSource): Promise<Dump> {
  return dataSource.transaction('REPEATABLE READ', async (manager) => {
    await manager.query(`SET LOCAL TimeZone = 'UTC'`);
    const result: Dump = { tables: {}, sequences: {} };
    for (const relation of await manager.query<Relation[]>(RELATIONS)) {
      if (relation.kind === 'S') {
        [result.sequences[relation.name]] = await manager.query(
          `SELECT last_value::text, is_called FROM ${relation.quoted}`,
        );
      } else {
        result.tables[relation.name] = await rowsOf(manager, relation);
      }
    }
    return result;
  });
}

async function rowsOf(manager: EntityManager, { quoted, columns }: Relation): Promise<DumpedRow[]> {
  const names = columns.map((column) => `"${column.replaceAll('"', '""')}"`);
  const values = names.map((name) => `t.${name}::text AS ${name}`);
  // Shorter text first, so that whole numbers come in numeric order.
  const order = names.map((name) => `length(t.${name}::text), t.${name}::text COLLATE "C"`);
  return manager.query<DumpedRow[]>(
    `SELECT ${values.join(', ')} FROM ONLY ${quoted} t ${names.length > 0 ? `ORDER BY ${order.join(', ')}` : ''}`,
  );
}
