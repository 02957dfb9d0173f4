import { unsupported } from '../../plan/issue.js';
import { entryOf } from '../../plan/multimap.js';
import type { Row } from '../../plan/table.js';
import type { Table } from '../catalog/table.js';
import type { Change } from './prediction.js';

/** A row that the run has changed. `original` is the stored row that it hides, if there is one. */
export interface PendingRow {
  readonly id: string;
  readonly original: Row | null;
  readonly current: Row | null;
  readonly order: number;
  /** What the run had made of it before this change. */
  readonly previous: PendingRow | undefined;
}

/** A condition that a query puts on a table: only rows with one of these values in this column can match. */
export interface Filter {
  readonly column: number;
  readonly values: readonly string[];
}

/** For one column, the ids of the rows that have held each value. */
type ValueIndex = Map<string | null, Set<string>>;

interface PendingWrite {
  readonly pending: PendingTable;
  readonly changes: readonly Change[];
  readonly firstOrder: number;
  /** The pending rows that it replaced, once it has been applied. */
  replaced?: (PendingRow | undefined)[];
}

/** One table's pending rows. Writes are applied only when the rows are read, so a run's last write costs nothing. */
class PendingTable {
  readonly writes: PendingWrite[] = [];
  readonly #rows = new Map<string, PendingRow>();
  /** By column. An old value stays in its index, because an extra candidate row is harmless. */
  readonly #indexes = new Map<number, ValueIndex>();
  #applied = 0;

  constructor(readonly table: Table) {}

  get rows(): ReadonlyMap<string, PendingRow> {
    for (; this.#applied < this.writes.length; this.#applied++) {
      const write = this.writes[this.#applied]!;
      write.replaced = write.changes.map(({ id, before, after }, at) => {
        const previous = this.#rows.get(id);
        const original = previous ? previous.original : before;
        this.#put({ id, original, current: after, order: write.firstOrder + at, previous });
        return previous;
      });
    }
    return this.#rows;
  }

  index(column: number): ValueIndex {
    const { rows } = this;
    return entryOf(this.#indexes, column, () => {
      const index: ValueIndex = new Map();
      for (const row of rows.values()) addToIndex(index, column, row);
      return index;
    });
  }

  undoLast(): void {
    const { changes, replaced } = this.writes.pop()!;
    this.#applied = Math.min(this.#applied, this.writes.length);
    replaced?.forEach((previous, at) =>
      previous ? this.#put(previous) : this.#rows.delete(changes[at]!.id),
    );
  }

  #put(row: PendingRow): void {
    this.#rows.set(row.id, row);
    for (const [column, index] of this.#indexes) addToIndex(index, column, row);
  }
}

/** The rows that a preview would have written, which its later statements read through. */
export class Overlay {
  readonly #byRoot = new Map<number, PendingTable>();
  readonly #history: PendingWrite[] = [];
  #counter = 0;

  get isEmpty(): boolean {
    return this.#history.length === 0;
  }

  /** A snapshot. Every later change has an `order` of at least this. */
  get now(): number {
    return this.#counter;
  }

  /** The tables that the run has changed. */
  get tables(): Table[] {
    return [...this.#byRoot.values()].flatMap(({ table, writes }) => (writes.length > 0 ? [table] : []));
  }

  newId(): string {
    return `new${this.#counter++}`;
  }

  /** The table through which this one's rows have been changed: itself, or another of its partition tree. */
  changedThrough(table: Table): Table | undefined {
    const pending = this.#byRoot.get(table.root);
    return pending?.writes.length ? pending.table : undefined;
  }

  get(table: Table, id: string): PendingRow | undefined {
    return this.#pendingOf(table)?.rows.get(id);
  }

  /** Records a write. No row may be among its changes twice. */
  add(table: Table, changes: readonly Change[]): void {
    if (changes.length === 0) return;
    const pending = this.#pendingOf(table) ?? new PendingTable(table);
    const write = { pending, changes, firstOrder: this.#counter };
    this.#counter += changes.length;
    this.#byRoot.set(table.root, pending);
    pending.writes.push(write);
    this.#history.push(write);
  }

  /**
   * The changed rows that can matter under these filters, as a snapshot sees them, oldest write first. Sending all of them with every
   * statement would make a loop of writes quadratic.
   */
  rows(table: Table, filters: readonly Filter[] = [], snapshot = Infinity): PendingRow[] {
    const pending = this.#pendingOf(table);
    if (!pending) return [];
    const { rows } = pending;
    let [narrowest, size]: [Iterable<string>[], number] = [[rows.keys()], rows.size];
    for (const { column, values } of filters) {
      const index = pending.index(column);
      const sets = [...new Set(values)].flatMap((value) => index.get(value) ?? []);
      const candidates = sets.reduce((sum, ids) => sum + ids.size, 0);
      if (candidates === 0) return [];
      if (candidates < size) [narrowest, size] = [sets, candidates];
    }
    return [...new Set(narrowest.flatMap((ids) => [...ids]))]
      .flatMap((id) => versionAt(snapshot, rows.get(id)) ?? [])
      .toSorted((a, b) => a.order - b.order);
  }

  size(table: Table): number {
    return this.#pendingOf(table)?.rows.size ?? 0;
  }

  checkpoint(): () => void {
    const { length } = this.#history;
    return () => {
      while (this.#history.length > length) this.#history.pop()!.pending.undoLast();
    };
  }

  #pendingOf(table: Table): PendingTable | undefined {
    const through = this.changedThrough(table);
    if (through && through.oid !== table.oid) {
      throw unsupported(
        `Using ${table.name} after a write to ${through.name}, which shares its rows,`,
        'Go through the parent table throughout.',
      );
    }
    return through && this.#byRoot.get(table.root);
  }
}

function addToIndex(index: ValueIndex, column: number, { id, original, current }: PendingRow): void {
  for (const row of [original, current])
    if (row) entryOf(index, row[column] ?? null, () => new Set()).add(id);
}

function versionAt(snapshot: number, latest: PendingRow | undefined): PendingRow | undefined {
  let row = latest;
  while (row && row.order >= snapshot) row = row.previous;
  return row;
}
