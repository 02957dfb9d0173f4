import { positionsWhere } from '../../plan/table.js';
import { parse, parseExpression } from '../syntax/statement.js';
import { columnNames, unwrap, unwrapAll } from '../syntax/tree.js';
import type { Connection } from '../wire/connection.js';
import { quote } from '../wire/sql.js';
import { TABLE_QUERY } from './table-query.js';
import {
  positionsNamed,
  positionsOf,
  type Check,
  type Column,
  type Index,
  type Table,
  type Trigger,
} from './table.js';

/** What `TABLE_QUERY` returns. The rest of a `Table` is derived from it. */
interface TableDefinition extends Omit<Table, 'columns' | 'checks' | 'indexes' | 'triggers'> {
  readonly triggers: (Trigger & { definition: string })[];
  readonly keyColumns: number[];
  readonly columns: Omit<Column, 'serial' | 'references' | 'inputs'>[];
  readonly checks: Omit<Check, 'columns'>[];
  readonly indexes: (Omit<Index, 'keys'> & {
    keys: (Index['keys'][number] & { columnName: string | null })[];
  })[];
}

const NEXT_VALUE = /^nextval\('((?:[^']|'')+)'::regclass\)$/;

export async function loadTable(connection: Connection, oid: number): Promise<Table> {
  // With this search path, the catalog prints every name with its schema, so the result holds under any other path.
  connection.defer('SAVEPOINT plannable_catalog');
  connection.defer('SET LOCAL search_path = pg_catalog');
  const loading = connection.query(TABLE_QUERY, [String(oid)]);
  connection.defer('ROLLBACK TO plannable_catalog');
  connection.defer('RELEASE plannable_catalog');
  return complete(oid, JSON.parse((await loading).rows[0]![0]!) as TableDefinition);
}

function complete(oid: number, { keyColumns, ...described }: TableDefinition): Table {
  const { schema, relation, outgoing } = described;
  const draft = described as unknown as Table;
  const namesIn = (sql: string | null): string[] => (sql ? [...columnNames(parseExpression(sql).node)] : []);
  const mentioned = (...expressions: (string | null)[]): number[] =>
    positionsNamed(draft, expressions.flatMap(namesIn));

  return {
    ...described,
    oid,
    name: schema === 'public' ? relation : `${schema}.${relation}`,
    sql: quote(schema, relation),
    zoned: positionsWhere(described, ({ baseType }) => baseType === 'timestamp with time zone'),
    boundColumns: mentioned(
      described.bound,
      ...[...described.branches, ...(described.partitions ?? [])].map(({ bound }) => bound),
    ),
    key: positionsOf(draft, keyColumns),
    columns: described.columns.map((column) => ({
      ...column,
      serial: column.identity || NEXT_VALUE.test(column.default ?? ''),
      sequence: NEXT_VALUE.exec(column.default ?? '')?.[1]!.replaceAll("''", "'") ?? column.sequence,
      references: outgoing.some((key) => key.childColumns.includes(column.number)),
      referenced: described.incoming.some((key) => key.parentColumns.includes(column.number)),
      inputs: mentioned(column.generated),
    })),
    checks: described.checks.map((check) => ({ ...check, columns: mentioned(check.expression) })),
    triggers: described.triggers.map(({ definition, ...trigger }) => ({
      ...trigger,
      ...clausesIn(definition),
    })),
    indexes: described.indexes.map((index) => ({
      ...index,
      keys: index.keys.map(({ columnName, ...key }) => ({
        ...key,
        column: columnName === null ? null : positionsNamed(draft, [columnName])[0]!,
      })),
      columns: mentioned(index.predicate, ...index.keys.map((key) => key.expression)),
    })),
  };
}

/** Reads a trigger's arguments and its condition from its `CREATE TRIGGER`. */
function clausesIn(definition: string): Pick<Trigger, 'arguments' | 'when'> {
  const { node, tokens } = parse(definition);
  const { args, whenClause } = unwrap(node, 'CreateTrigStmt')!;
  return {
    arguments: unwrapAll(args, 'String').map(({ sval = '' }) => sval),
    when: whenClause && tokens.render(tokens.inside(tokens.find(tokens.all, 'when') + 1)),
  };
}
