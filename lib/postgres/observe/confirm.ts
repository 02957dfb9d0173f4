import { groupBy } from '../../plan/multimap.js';
import { rowIdentity, type Cell, type Row } from '../../plan/table.js';
import type { Table } from '../catalog/table.js';
import type { PredictedBatch, Prediction } from '../predict/prediction.js';
import { unaccounted, type Audit } from './audit.js';
import { findOwnRows, readByKey, stillInPlace, type StoredRow } from './find-rows.js';

/** What `RETURNING` showed of the rows that a statement was predicted to store in its own table. */
export type ReturnedRows = Readonly<{ predicted: PredictedBatch; stored: readonly StoredRow[] }>;

/**
 * Checks a statement's predicted rows against the database, once it has run. A prediction only says where to look:
 * each old version must be gone, and each new one is taken from the server.
 */
export class Confirmation {
  /** For each table, how many returned rows were updated again although no such change was predicted. */
  readonly updatedAgain = new Map<number, number>();
  /** The stored row for each predicted one. */
  readonly #real = new Map<Row, StoredRow>();
  /** The real value of each generated key, which other predicted rows may hold too. */
  readonly #keys = new Map<Cell, Cell>();

  constructor(
    private readonly prediction: Prediction,
    private readonly audit: Audit,
  ) {}

  async run(returned: ReturnedRows | undefined): Promise<void> {
    const { tables } = this.prediction.overlay;
    const pairs = returned ? this.#pairReturned(returned) : new Map<Row, StoredRow>();
    const unfound = await Promise.all(tables.map((table) => this.#lookUp(table, pairs)));
    for (const [at, table] of tables.entries())
      if (unfound[at]!.length > 0) await this.#search(table, unfound[at]!, pairs);
  }

  /** The stored version of a predicted row. One that the statement replaced again only gets its real keys. */
  realRow(row: Row): Row {
    return this.#real.get(row)?.row ?? this.#withRealKeys(row);
  }

  /** A predicted text, with the real value of each generated number or UUID key in it. */
  realText(text: string): string {
    return text.replaceAll(/[\da-f]{8}-[\da-f-]{27}|\d+/g, (key) => this.#keys.get(key) ?? key);
  }

  #pairReturned({ predicted: { table, rows }, stored }: ReturnedRows): Map<Row, StoredRow> {
    const written = rows.flatMap(({ after }) => (after ? [after] : []));
    return written.length > 0 ? this.#pair(table, written, stored) : new Map();
  }

  /** Confirms what takes one round trip, and returns the new rows that are still to be found. */
  async #lookUp(table: Table, returned: ReadonlyMap<Row, StoredRow>): Promise<Row[]> {
    const { connection, overlay } = this.prediction;
    const pending = overlay.rows(table);
    const live = pending.flatMap(({ current }) => (current ? [current] : []));
    const replaced = pending.flatMap(({ id, original }) => (original ? id : []));
    const shown = live.filter((row) => returned.has(row));
    const [remaining, inPlace] = await Promise.all([
      stillInPlace(connection, table, replaced),
      stillInPlace(
        connection,
        table,
        shown.map((row) => returned.get(row)!.id),
      ),
      this.#findByKey(
        table,
        live.filter((row) => !returned.has(row)),
      ),
    ]);
    if (remaining.size > 0) throw unaccounted(table.name);
    for (const row of shown) if (inPlace.has(returned.get(row)!.id)) this.#real.set(row, returned.get(row)!);
    this.updatedAgain.set(table.oid, shown.length - inPlace.size);
    return live.filter((row) => !this.#real.has(row));
  }

  async #search(table: Table, rows: readonly Row[], returned: ReadonlyMap<Row, StoredRow>): Promise<void> {
    const { connection, overlay, provisional } = this.prediction;
    // The keys of an earlier table may have become known since the first look.
    await this.#findByKey(
      table,
      rows.filter((row) => !table.key.some((at) => provisional.values.has(this.#withRealKeys(row)[at]!))),
    );
    const isExempt = this.audit.allows(table.oid);
    const unfound = rows.filter((row) => !this.#real.has(row));
    // A declared trigger may have done anything to the rows of a table that it lists.
    for (const row of unfound) if (isExempt && returned.has(row)) this.#real.set(row, returned.get(row)!);
    const wanted = unfound.filter((row) => !this.#real.has(row));
    if (wanted.length === 0) return;
    const others = overlay.rows(table).flatMap(({ current }) => this.#real.get(current!)?.id ?? []);
    const found = await findOwnRows(connection, table, wanted.length, others);
    if (found.length < wanted.length && !isExempt) throw unaccounted(table.name);
    for (const [row, stored] of this.#pair(table, wanted, found)) this.#real.set(row, stored);
  }

  async #findByKey(table: Table, rows: readonly Row[]): Promise<void> {
    const keyed = rows.map((row) => this.#withRealKeys(row));
    const stored = await readByKey(this.prediction.connection, table, keyed);
    const byKey = new Map(stored.map((found) => [rowIdentity(table, found.row), found]));
    keyed.forEach((row, at) => {
      const found = byKey.get(rowIdentity(table, row));
      if (found) this.#real.set(rows[at]!, found);
    });
  }

  /** Pairs predicted rows with stored ones by key. Those whose key only the server could know are paired in order. */
  #pair(table: Table, predicted: readonly Row[], stored: readonly StoredRow[]): Map<Row, StoredRow> {
    const byKey = groupBy(stored.toReversed(), ({ row }) => rowIdentity(table, row));
    const matched = predicted.map((row) => byKey.get(rowIdentity(table, this.#withRealKeys(row)))?.pop());
    const taken = new Set(matched);
    const rest = stored.filter((row) => !taken.has(row)).toReversed();
    const pairs = new Map<Row, StoredRow>();
    predicted.forEach((row, at) => {
      const found = matched[at] ?? rest.pop();
      if (!found) return;
      pairs.set(row, found);
      for (const key of table.key)
        if (row[key] !== found.row[key]) this.#keys.set(row[key]!, found.row[key]!);
    });
    return pairs;
  }

  #withRealKeys(row: Row): Row {
    return this.#keys.size === 0 ? row : row.map((cell) => this.#keys.get(cell) ?? cell);
  }
}
