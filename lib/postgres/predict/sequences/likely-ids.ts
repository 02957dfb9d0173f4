import type { Row } from '../../../plan/table.js';
import { unpadToken } from '../../../plan/unknowns/tokens.js';
import type { Connection } from '../../wire/connection.js';
import type { Parameter, Result, Sql } from '../../wire/pipeline.js';
import { arrayOf } from '../../wire/sql.js';
import {
  LONG_NUMBER,
  type Counter,
  type IdSource,
  type ProvisionalIds,
  type Sequence,
} from './provisional.js';

/** A sequence that the role may not read is taken to be at its start. */
const POSITIONS = `
  SELECT coalesce(
      CASE WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE') THEN pg_sequence_last_value(seqrelid) END,
      seqstart::numeric - seqincrement, 0),
    coalesce(seqincrement, 1)
  FROM unnest($1::text[]) WITH ORDINALITY AS given(name, n) LEFT JOIN pg_sequence ON seqrelid = to_regclass(name)
  ORDER BY n`;

/** Where a sequence stood when the run first asked. */
type Position = Readonly<{ last: bigint; step: bigint }>;

/**
 * The ids that the sequences will give if nobody else uses them first. A provisional id can be recognised but is far
 * too large. A likely id is the opposite, and so is the one to compute with and to test against a constraint.
 */
export class LikelyIds {
  /** While this is set, every query has these ids in place of the provisional ones. */
  inUse: Guess | undefined;
  readonly #positions = new Map<Sequence, Position>();
  readonly #places = new Map<string, readonly [Sequence, number]>();
  readonly #placed = new Map<Sequence, number>();

  constructor(
    readonly provisional: ProvisionalIds,
    private readonly connection: Connection,
  ) {}

  /** Asks the server about the sequences that have come into use since the last time. */
  async load(): Promise<void> {
    const added = this.provisional.sequences.filter((sequence) => !this.#positions.has(sequence));
    if (added.length === 0) return;
    const { rows } = await this.connection.query(POSITIONS, [arrayOf(added.map(({ name }) => name))]);
    rows.forEach(([last, step], at) =>
      this.#positions.set(added[at]!, { last: BigInt(last!), step: BigInt(step!) }),
    );
  }

  /** The rows with likely ids in place of provisional ones. `columns` are those that matter. */
  async inRows(rows: readonly Row[], columns: readonly number[]): Promise<readonly Row[]> {
    const holdsId = (row: Row): boolean => columns.some((at) => this.provisional.areIn(row[at]));
    if (this.provisional.values.size === 0 || !rows.some(holdsId)) return rows;
    await this.load();
    return rows.map((row) => row.map((cell, at) => (columns.includes(at) ? this.in(cell) : cell)));
  }

  async inValues(values: readonly Parameter[]): Promise<readonly Parameter[]> {
    if (!values.some((value) => this.provisional.areIn(value))) return values;
    await this.load();
    return values.map((value) => this.in(value));
  }

  /** A value as it is to be sent: with likely ids while a guess is in use. */
  asSent<Value extends Parameter>(value: Value): Value {
    return this.inUse ? this.in(value, this.inUse.isShifted) : value;
  }

  inQuery(sql: Sql): Sql {
    if (!this.inUse) return sql;
    return { ...sql, text: this.asSent(sql.text), values: sql.values?.map((value) => this.asSent(value)) };
  }

  /** Runs a query that needs no rewriting. */
  async query(text: string, values: readonly Parameter[]): Promise<Result> {
    if (this.inUse) await this.load();
    return this.connection.query(this.inQuery({ text, values }));
  }

  in<Value extends Parameter>(value: Value, isShifted = false): Value {
    if (typeof value !== 'string') return value;
    return value.replaceAll(LONG_NUMBER, (number) => {
      const place = this.#placeOf(unpadToken(number));
      return place ? String(this.counter(place[0], place[1] + 1, isShifted).last) : number;
    }) as Value;
  }

  /** A sequence once it has given `count` ids. Each is shifted by an amount of its own, which tells them apart. */
  counter(sequence: Sequence, count: number, isShifted: boolean): Counter {
    const { last, step } = this.#positions.get(sequence)!;
    const shift = isShifted ? 1 + 6 * this.provisional.sequences.indexOf(sequence) : 0;
    return { sequence, step, last: last + step * BigInt(count) + BigInt(shift) };
  }

  /** The provisional id for which the likely id and the shifted one are these two. */
  provisionalFor(likely: string, shifted: string): string | undefined {
    for (const [sequence, { last, step }] of this.#positions) {
      const id = sequence.ids[Number((BigInt(likely) - last) / step) - 1];
      if (id && this.in(id) === likely && this.in(id, true) === shifted) return id;
    }
    return undefined;
  }

  #placeOf(id: string): readonly [Sequence, number] | undefined {
    if (!this.provisional.values.has(id)) return undefined;
    for (const sequence of this.#places.has(id) ? [] : this.provisional.sequences) {
      for (let at = this.#placed.get(sequence) ?? 0; at < sequence.ids.length; at++)
        this.#places.set(sequence.ids[at]!, [sequence, at]);
      this.#placed.set(sequence, sequence.ids.length);
    }
    return this.#places.get(id);
  }
}

/** One evaluation's use of likely ids. Its sequences go on from where they were when it was made. */
export class Guess implements IdSource {
  readonly #drawn: Map<Sequence, number>;

  constructor(
    private readonly likely: LikelyIds,
    readonly isShifted: boolean,
  ) {
    this.#drawn = new Map(likely.provisional.sequences.map((sequence) => [sequence, sequence.ids.length]));
  }

  counters(sequences: readonly Sequence[]): Counter[] {
    return sequences.map((one) => this.likely.counter(one, this.#drawn.get(one) ?? 0, this.isShifted));
  }

  /** Each likely id that is drawn gets a provisional one, if it has none yet. */
  advance({ sequence, step }: Counter, to: bigint): void {
    const { provisional } = this.likely;
    const count = Number((to - this.likely.counter(sequence, 0, this.isShifted).last) / step);
    this.#drawn.set(sequence, Math.max(count, this.#drawn.get(sequence) ?? 0));
    const [counter] = provisional.counters([sequence]);
    provisional.advance(counter!, counter!.last + BigInt(count - sequence.ids.length));
  }
}
