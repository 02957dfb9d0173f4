import { unsupported } from '../../plan/issue.js';
import type { Action } from '../../plan/plan.js';
import type { Run } from '../session/run.js';
import type { RelationReference } from '../syntax/references.js';
import type { Statement } from '../syntax/statement.js';
import { namesOf, unwrap, unwrapAll } from '../syntax/tree.js';
import { quote } from '../wire/sql.js';
import { positionsNamed, type Table } from './table.js';

interface ViewFacts {
  readonly schema: string;
  readonly name: string;
  readonly columns: readonly Readonly<{ name: string; default: string | null }>[];
  readonly checkOption: 'local' | 'cascaded' | null;
  readonly isSimple: boolean;
  readonly runsAsCaller: boolean;
  readonly rules: readonly Action[];
  readonly insteadOf: readonly Action[];
}

/** A view whose writes PostgreSQL passes on to the one table or view that it selects from. */
export interface UpdatableView extends Pick<ViewFacts, 'name' | 'checkOption'> {
  /** The quoted, qualified name. */
  readonly sql: string;
  readonly query: Statement;
  readonly source: RelationReference;
  /** Set if the source is a view too. */
  readonly inner: UpdatableView | undefined;
  /** The table at the bottom. */
  readonly table: Table;
  /** `position` is that of the table's column, or -1 for a computed one. */
  readonly columns: readonly Readonly<{ name: string; default: string | null; position: number }>[];
}

const FACTS = `
  SELECT json_build_object(
    'schema', nspname, 'name', relname,
    'columns', ARRAY(
      SELECT json_build_object('name', attname, 'default', pg_get_expr(adbin, adrelid))
      FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
      WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
    'checkOption', (SELECT lower(option_value) FROM pg_options_to_table(reloptions) WHERE option_name = 'check_option'),
    'runsAsCaller', pg_get_userbyid(relowner) = current_user OR EXISTS (
      SELECT FROM pg_options_to_table(reloptions)
      WHERE CASE WHEN option_name = 'security_invoker' THEN option_value::boolean END),
    'isSimple', pg_relation_is_updatable(c.oid, false) > 0,
    'rules', ARRAY(
      SELECT CASE ev_type WHEN '2' THEN 'update' WHEN '3' THEN 'insert' ELSE 'delete' END
      FROM pg_rewrite WHERE ev_class = c.oid AND ev_type <> '1'),
    'insteadOf', ARRAY(
      SELECT event FROM pg_trigger, (VALUES (4, 'insert'), (8, 'delete'), (16, 'update')) e(flag, event)
      WHERE tgrelid = c.oid AND tgtype & 64 > 0 AND tgtype & flag > 0))
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = $1`;

const SIMPLE_CLAUSES = ['targetList', 'fromClause', 'whereClause', 'sortClause', 'limitOption', 'op'];
const REPAIR = 'Write to the table behind it.';

/** By the catalog's entry for the view, which lasts as long as its name means the same in one run. */
const knownFacts = new WeakMap<object, ViewFacts>();

/** The view of this name, if it is one. Refuses one for which these actions are more than a write to its table. */
export async function updatableView(
  run: Run,
  name: string,
  actions: readonly Action[],
): Promise<UpdatableView | undefined> {
  const { catalog, connection } = run;
  const relation = catalog.relation(name);
  if (!relation?.view) return undefined;
  if (!knownFacts.has(relation)) {
    const { rows } = await connection.query(FACTS, [String(relation.oid)]);
    knownFacts.set(relation, JSON.parse(rows[0]![0]!) as ViewFacts);
  }
  const [facts, query] = [knownFacts.get(relation)!, relation.view];
  const refusal = (reason: string): Error =>
    unsupported(`A write to the view ${facts.name}, ${reason},`, REPAIR);
  if (actions.some((action) => facts.rules.includes(action))) throw refusal('which has a rule');
  if (actions.some((action) => facts.insteadOf.includes(action)))
    throw refusal('which has an INSTEAD OF trigger');

  const select = unwrap(query.node, 'SelectStmt')!;
  const range = select.fromClause?.length === 1 && unwrap(select.fromClause[0], 'RangeVar');
  const source = query.references.relations.find((reference) => reference.range === range);
  const isPlain = Object.keys(select).every((clause) => SIMPLE_CLAUSES.includes(clause));
  const inner = source && (await updatableView(run, source.name, actions));
  const table = source && (inner?.table ?? catalog.relation(source.name)?.table);
  if (!source || !table || !isPlain || !facts.isSimple)
    throw refusal('which is not a simple view of one table');
  if (!facts.runsAsCaller && catalog.relation(table.oid)?.rowSecurity)
    throw refusal(`to which its owner's row security applies`);

  const below = inner?.columns ?? table.columns.map((column, position) => ({ name: column.name, position }));
  const renamed = namesOf(source.range.alias?.colnames);
  const columns = unwrapAll(select.targetList, 'ResTarget').map(({ val }, at) => {
    const shown = namesOf(unwrap(val, 'ColumnRef')?.fields).at(-1);
    const position = below.find((column, place) => (renamed[place] ?? column.name) === shown)?.position;
    return { ...facts.columns[at]!, position: position ?? -1 };
  });
  const { schema, checkOption } = facts;
  return {
    name: facts.name,
    sql: quote(schema, facts.name),
    checkOption,
    query,
    source,
    inner,
    table,
    columns,
  };
}

/** The positions in the table of the columns that it, or a view of it, has under these names. */
export function positionsIn(target: Table | UpdatableView, names: Iterable<string>): number[] {
  if (!('query' in target)) return positionsNamed(target, names);
  const wanted = new Set(names);
  const positions = target.columns.filter(({ name }) => wanted.has(name)).map(({ position }) => position);
  return [...target.table.columns.keys()].filter((at) => positions.includes(at));
}

/** The view's table, in which each column has the default that an `INSERT` into the view gives it. */
export function withViewDefaults({ inner, table, columns }: UpdatableView): Table {
  const below = inner ? withViewDefaults(inner) : table;
  if (columns.every((column) => column.default === null)) return below;
  return {
    ...below,
    columns: below.columns.map((column, at) => {
      const own = columns.find((shown) => shown.position === at && shown.default !== null);
      return own ? { ...column, default: own.default, serial: false } : column;
    }),
  };
}
