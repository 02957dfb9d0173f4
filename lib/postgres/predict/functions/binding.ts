import type { FuncCall } from 'libpg-query';
import { entryOf } from '../../../plan/multimap.js';
import type { Cell } from '../../../plan/table.js';
import { functionName } from '../../catalog/functions.js';
import { plainType } from '../../catalog/types.js';
import { targetsOf } from '../../syntax/clauses.js';
import { mentionsIn, type Mention } from '../../syntax/mentions.js';
import type { Statement } from '../../syntax/statement.js';
import type { Edits, Span } from '../../syntax/tokens.js';
import { arrayOf, quote } from '../../wire/sql.js';
import { collated } from '../rewrite/select-builder.js';
import type { Environment, Lanes, Place, TransitionTable, Variable } from './variables.js';

export const LANE = '"#lanes"."#n"';

/**
 * One of a function's statements, with parameters in place of its variables. A variable that differs between the lanes
 * is instead a column of `lanesSource`, which has a row for each lane.
 */
export class Binding {
  readonly values: Cell[] = [];
  readonly #edits: Edits = new Map();
  readonly #laneColumns: string[] = [];
  /** A variable is bound once, so that `GROUP BY` finds the same expression as the output has. */
  readonly #bound = new Map<Variable, Map<number | undefined, string>>();

  constructor(
    private readonly environment: Environment,
    readonly statement: Statement,
    private readonly lanes: Lanes,
  ) {
    const { tokens, references } = statement;
    const replace = ([start, end]: Span, text: string): void =>
      void this.#edits.set(start, { end, text: () => text });
    for (const mention of mentionsIn(statement)) {
      const place = environment.scope.find(mention.names);
      const text = this.#isColumn(mention) || !place ? undefined : this.#mentioned(place, mention);
      if (text !== undefined) replace(mention.span, text);
    }
    for (const { range, alias } of references.relations) {
      const transition = range.schemaname ? undefined : environment.transitionTables.get(range.relname!);
      const at = tokens.at(range.location);
      if (transition)
        replace([at, at + 1], this.#rowsOf(transition) + (range.alias ? '' : ` AS ${quote(alias)}`));
    }
    for (const call of references.calls) {
      const text = this.#valueOfCall(call);
      if (text !== undefined) replace(tokens.call(call.location), text);
    }
  }

  get differsByLane(): boolean {
    return this.#laneColumns.length > 0;
  }

  /** An item of `FROM`. `LANE` numbers its rows from 1. */
  get lanesSource(): string {
    if (!this.differsByLane) return `generate_series(1, ${this.lanes.length}) AS "#lanes"("#n")`;
    const names = this.#laneColumns.map((_array, at) => `"#${at}"`).join(', ');
    return `unnest(${this.#laneColumns.join(', ')}) WITH ORDINALITY AS "#lanes"(${names}, "#n")`;
  }

  /** Whether one of the variables has one of these values, in the first lane. */
  usesAny(values: ReadonlySet<string>): boolean {
    return [...this.#bound].some(([variable, fields]) =>
      [...fields.keys()].some(
        (field) => field !== undefined && values.has(variable.cell(this.lanes[0]!, field)!),
      ),
    );
  }

  render(span: Span = this.statement.tokens.all): string {
    return this.statement.tokens.render(span, this.#edits);
  }

  #parameter(cell: Cell): string {
    return `$${this.values.push(cell)}`;
  }

  #isColumn({ names, besideTables }: Mention): boolean {
    const { prefersColumns, prediction } = this.environment;
    if (!prefersColumns || !besideTables) return false;
    const { statement } = this;
    const relations = [...statement.references.relations, ...targetsOf(statement)];
    const [column, qualifier] = names.toReversed();
    return relations.some(
      ({ name, alias }) =>
        (qualifier ?? alias) === alias &&
        prediction.catalog.relation(name)?.table?.columns.some((candidate) => candidate.name === column),
    );
  }

  #mentioned({ variable, field }: Place, { names, place, inCondition }: Mention): string {
    const named = (sql: string, name: string): string =>
      place === 'output' ? `${sql} AS ${quote(name)}` : sql;
    const fields = (name: typeof named): string =>
      variable.fields.map((part, at) => name(this.#value(variable, at, inCondition), part.name)).join(', ');
    if (names.at(-1) === '*' && place !== 'value') return fields(named);
    if (field === undefined && variable.kind !== 'scalar' && !variable.rowType) {
      const outputs = fields((sql, name) => `${sql} AS ${quote(name)}`);
      const isSet = this.#perLane((lane) => String(variable.row(lane) !== null));
      return named(
        `(SELECT "#record" FROM (SELECT ${outputs}) AS "#record" WHERE ${isSet}::boolean)`,
        names.at(-1)!,
      );
    }
    return named(this.#value(variable, variable.kind === 'scalar' ? 0 : field, inCondition), names.at(-1)!);
  }

  /** SQL for one field of a variable, or for all of it. */
  #value(variable: Variable, field: number | undefined, inCondition: boolean): string {
    const known = entryOf(this.#bound, variable, () => new Map());
    const { baseType, collation } =
      field === undefined ? plainType(variable.rowType!) : variable.fields[field]!;
    const source = entryOf(known, field, () =>
      this.#perLane((lane) => (field === undefined ? variable.text(lane) : variable.cell(lane, field))),
    );
    const sql = collated({ collation }, `${source}::${baseType}`);
    const isUnknown = (lane: number): unknown =>
      field === undefined ? variable.unknown[lane]?.length : variable.unknown[lane]?.includes(field);
    return !inCondition && this.lanes.some(isUnknown) ? asUnknown(sql, baseType) : `(${sql})`;
  }

  #perLane(cellOf: (lane: number) => Cell): string {
    const cells = this.lanes.map(cellOf);
    if (cells.every((cell) => cell === cells[0])) return this.#parameter(cells[0] ?? null);
    return `"#lanes"."#${this.#laneColumns.push(`${this.#parameter(arrayOf(cells))}::text[]`) - 1}"`;
  }

  #rowsOf({ table, rows }: TransitionTable): string {
    const { columns } = table;
    const arrays = columns.map(
      (_column, at) => `${this.#parameter(arrayOf(rows.map((row) => row[at] ?? null)))}::text[]`,
    );
    const outputs = columns.map(
      (column, at) => `${collated(column, `c${at}::${column.type}`)} AS ${quote(column.name)}`,
    );
    const names = columns.map((_column, at) => `c${at}`).join(', ');
    return `(SELECT ${outputs.join(', ')} FROM unnest(${arrays.join(', ')}) AS u(${names}))`;
  }

  /** The built-in functions that would describe the preview's own query or transaction, and not the app's. */
  #valueOfCall(call: FuncCall): string | undefined {
    const { origin } = this.environment.prediction;
    switch (functionName(call).replace(/^pg_catalog\./, '')) {
      case 'pg_trigger_depth':
        return `(${origin.triggerDepth})`;
      case 'current_query':
        return `(${this.#parameter(origin.query)}::text)`;
      case 'txid_current':
        return asUnknown('0::int8', 'int8');
      case 'pg_current_xact_id':
        return asUnknown(`'0'::xid8`, 'xid8');
      default:
        return undefined;
    }
  }
}

/** The branch that is never taken reads the clock, so whatever is computed from this value counts as unknown too. */
function asUnknown(sql: string, type: string): string {
  return `(CASE WHEN true THEN ${sql} ELSE pg_catalog.now()::text::${type} END)`;
}
