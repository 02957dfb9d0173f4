import { unsupported } from '../../../plan/issue.js';
import { limitExceeded } from '../../../plan/limits.js';
import type { Cell, Row } from '../../../plan/table.js';
import { columnList, rowId, type Column, type Table } from '../../catalog/table.js';
import { sqlState } from '../../wire/errors.js';
import type { Parameter, Result, Sql } from '../../wire/pipeline.js';
import { arrayOf, quote } from '../../wire/sql.js';
import type { PendingRow } from '../overlay.js';
import type { Prediction } from '../prediction.js';
import type { Counter, Range, Sequence } from '../sequences/provisional.js';
import { CallLog, type CallSite } from './call-log.js';

const TEXT_ARRAY = 1009;
const MAX_PARAMETERS = 65_535;

/** With a number after it, the setting that holds a counter: its last value, a space, and its step. */
const COUNTER = 'plannable.sequence_';

/** The library's own columns start with "#", which no ordinary column does. */
export const ID = '"#id"';
/** What a write did to a row, as `merge_action()` names it. */
export const ACTION = '"#action"';
export const ORDINAL = '"#n"';

export function collated({ collation }: Pick<Column, 'collation'>, sql: string): string {
  return collation ? `${sql} COLLATE ${collation}` : sql;
}

/** One `SELECT` that the predictor is composing, with its parameters. */
export class SelectBuilder {
  readonly #values: Parameter[];
  readonly #types: number[];
  readonly #sequences: Sequence[] = [];
  #calls: CallLog | undefined;

  /** Starts from the parameters of the app's statement, typed as the server typed them there. */
  constructor(
    readonly prediction: Prediction,
    values: readonly Parameter[] = [],
    types: readonly number[] = [],
    /** The query's statement sees the run's changes up to here. */
    readonly snapshot = prediction.overlay.now,
  ) {
    this.#values = [...values];
    this.#types = [...types];
  }

  array(cells: Iterable<Cell>): string {
    this.#types[this.#values.length] = TEXT_ARRAY;
    return `$${this.#values.push(arrayOf(cells))}`;
  }

  /** An expression that gives the next provisional id each time it is evaluated. */
  nextProvisionalId(name: string | null, range: Range): string {
    const sequence = this.prediction.provisional.sequence(name, range);
    if (!this.#sequences.includes(sequence)) this.#sequences.push(sequence);
    const setting = `'${COUNTER}${this.#sequences.indexOf(sequence)}'`;
    const [last, step] = [1, 2].map(
      (at) => `pg_catalog.split_part(pg_catalog.current_setting(${setting}), ' ', ${at})`,
    );
    const advanced = `pg_catalog.set_config(${setting}, (${last}::int8 + ${step}::int8)::text || ' ' || ${step}, true)`;
    return `pg_catalog.split_part(${advanced}, ' ', 1)::int8`;
  }

  /** An expression that gives the rows of a call, as JSON, once the function's body has been followed. */
  call(site: CallSite, args: readonly string[]): string {
    this.array([]);
    return (this.#calls ??= new CallLog(this.prediction)).add(site, args, this.#values.length);
  }

  /** A subquery of rows held in memory: their ordinal from zero, then the given columns under their own names. */
  rows(table: Table, rows: readonly Row[], positions: readonly number[] = [...table.columns.keys()]): string {
    const arrays = positions.map((at) => this.array(rows.map((row) => row[at] ?? null)));
    const columns = positions.map((at) => {
      const column = table.columns[at]!;
      return `, ${collated(column, `c${at}::${column.type}`)} AS ${quote(column.name)}`;
    });
    const source = arrays.length > 0 ? `unnest(${arrays.join(', ')})` : `generate_series(1, ${rows.length})`;
    const names = arrays.length > 0 ? positions.map((at) => `c${at}`).join(', ') : 'c';
    return `(SELECT n - 1 AS ${ORDINAL}${columns.join('')} FROM ${source} WITH ORDINALITY AS u(${names}, n))`;
  }

  /** A subquery of a table as these pending rows leave it: each row's id, then its columns. */
  withPending(table: Table, pending: readonly PendingRow[]): string {
    const columns = columnList(table);
    const live = pending.filter(({ current }) => current);
    const hidden = pending.filter(({ original }) => original);
    const stored = `SELECT ${rowId(table)} AS ${ID}, false AS "#pending", ${columns} FROM ${table.sql}`;
    // The filter outside the union and OFFSET 0 let the planner push join keys into the real table.
    const added = live.length === 0 ? '' : `UNION ALL (${this.#selectPending(table, live)} OFFSET 0)`;
    const visible =
      hidden.length === 0
        ? ''
        : `WHERE "#pending" OR (${ID} = ANY (${this.array(hidden.map(({ id }) => id))})) IS NOT TRUE`;
    return `(SELECT ${ID}, ${columns} FROM (${stored} ${added}) AS u ${visible})`;
  }

  #selectPending(table: Table, live: readonly PendingRow[]): string {
    const ids = this.array(live.map(({ id }) => id));
    const rows = live.map(({ current }) => current!);
    return `SELECT (${ids})[${ORDINAL} + 1], true, ${columnList(table)} FROM ${this.rows(table, rows)} AS r`;
  }

  toSql(text: string): Sql {
    return { text, values: [...this.#values], types: [...this.#types] };
  }

  /** Runs the query. The default `maxBytes` limits rows that the library keeps. The app's own reads pass Infinity. */
  async run(text: string, maxBytes = this.prediction.budget.limits.bytes): Promise<Result> {
    const { provisional, likely } = this.prediction;
    if (this.#values.length > MAX_PARAMETERS) {
      const repair = "Send it in smaller parts, as with save's chunk option.";
      throw unsupported('A statement with so many parameters', repair);
    }
    if (likely.inUse) await likely.load();
    const counters = (likely.inUse ?? provisional).counters(this.#sequences);
    const send = (sql: Sql): Promise<Result> => this.#send({ ...likely.inQuery(sql), maxBytes }, counters);
    return this.#calls ? this.#calls.settle(this.toSql(text), send) : send(this.toSql(text));
  }

  async #send(sql: Sql, counters: readonly Counter[]): Promise<Result> {
    const { connection, provisional, likely, budget, catalog } = this.prediction;
    counters.forEach(({ last, step }, at) =>
      connection.defer(`SET LOCAL ${COUNTER}${at} = '${last} ${step}'`),
    );
    try {
      const [result, ...ends] = await Promise.all([
        connection.query(sql),
        ...counters.map((_counter, at) => connection.query(`SHOW ${COUNTER}${at}`)),
      ]);
      if (result.truncated) throw limitExceeded(budget.limits, 'bytes');
      ends.forEach(({ rows }, at) =>
        (likely.inUse ?? provisional).advance(counters[at]!, BigInt(rows[0]![0]!.split(' ')[0]!)),
      );
      return result;
    } catch (error) {
      // The server has accepted the app's own statement, so a syntax or type error here comes from the rewrite.
      if (!/^(42|0A|XX)/.test(sqlState(error) ?? '')) throw error;
      catalog.cache.clear();
      throw unsupported(`A statement whose read-only form fails (${(error as Error).message})`);
    }
  }
}
