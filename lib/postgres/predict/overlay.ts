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
}

/** A promise that only rows with one of these values in this column matter. */
export interface Filter {
  readonly column: number;
  readonly values: readonly string[];
}

interface LayerWrite {
  readonly layer: Layer;
  readonly changes: readonly Change[];
  readonly firstOrder: number;
  /** What its rows replaced, once they have been filed. */
  replaced?: (PendingRow | undefined)[];
}

/** One table's pending rows. They are filed only when asked for, and a run's last write never is. */
class Layer {
  readonly entries: LayerWrite[] = [];
  readonly #rows = new Map<string, PendingRow>();
  /** For a column, the rows that have ever held each value. Extra candidates are harmless, so nothing is removed. */
  readonly #indexes = new Map<number, Map<string | null, Set<string>>>();
  #filed = 0;

  constructor(readonly table: Table) {}

  get rows(): ReadonlyMap<string, PendingRow> {
    for (; this.#filed < this.entries.length; this.#filed++) {
      const entry = this.entries[this.#filed]!;
      entry.replaced = entry.changes.map(({ id, before, after }, at) => {
        const previous = this.#rows.get(id);
        this.#put({
          id,
          original: previous ? previous.original : before,
          current: after,
          order: entry.firstOrder + at,
        });
        return previous;
      });
    }
    return this.#rows;
  }

  index(column: number): ReadonlyMap<string | null, ReadonlySet<string>> {
    const { rows } = this;
    return entryOf(this.#indexes, column, () => {
      const index = new Map<string | null, Set<string>>();
      for (const row of rows.values()) file(index, column, row);
      return index;
    });
  }

  undoLast(): void {
    const { changes, replaced } = this.entries.pop()!;
    this.#filed = Math.min(this.#filed, this.entries.length);
    replaced?.forEach((previous, at) =>
      previous ? this.#put(previous) : this.#rows.delete(changes[at]!.id),
    );
  }

  #put(row: PendingRow): void {
    this.#rows.set(row.id, row);
    for (const [column, index] of this.#indexes) file(index, column, row);
  }
}

/** The rows that a preview would have written, which its later statements read through. */
export class Overlay {
  readonly #layers = new Map<number, Layer>();
  readonly #history: LayerWrite[] = [];
  #counter = 0;

  get isEmpty(): boolean {
    return this.#history.length === 0;
  }

  newId(): string {
    return `new${this.#counter++}`;
  }

  /** The table through which this one's rows have been changed: itself, or another of its partition tree. */
  changedThrough(table: Table): Table | undefined {
    const layer = this.#layers.get(table.root);
    return layer?.entries.length ? layer.table : undefined;
  }

  get(table: Table, id: string): PendingRow | undefined {
    return this.#layer(table)?.rows.get(id);
  }

  /** No row may be among the changes twice. */
  add(table: Table, changes: readonly Change[]): void {
    if (changes.length === 0) return;
    const layer = this.#layer(table) ?? new Layer(table);
    const entry = { layer, changes, firstOrder: this.#counter };
    this.#counter += changes.length;
    this.#layers.set(table.root, layer);
    layer.entries.push(entry);
    this.#history.push(entry);
  }

  /**
   * The changed rows that can matter under these filters, oldest write first. Sending all of them with every
   * statement would make a loop of writes quadratic.
   */
  rows(table: Table, filters: readonly Filter[] = []): PendingRow[] {
    const layer = this.#layer(table);
    if (!layer) return [];
    const { rows } = layer;
    let [narrowest, size]: [Iterable<string>[], number] = [[rows.keys()], rows.size];
    for (const { column, values } of filters) {
      const index = layer.index(column);
      const sets = [...new Set(values)].flatMap((value) => index.get(value) ?? []);
      const candidates = sets.reduce((sum, ids) => sum + ids.size, 0);
      if (candidates === 0) return [];
      if (candidates < size) [narrowest, size] = [sets, candidates];
    }
    return [...new Set(narrowest.flatMap((ids) => [...ids]))]
      .flatMap((id) => rows.get(id) ?? [])
      .toSorted((a, b) => a.order - b.order);
  }

  size(table: Table): number {
    return this.#layer(table)?.rows.size ?? 0;
  }

  checkpoint(): () => void {
    const { length } = this.#history;
    return () => {
      while (this.#history.length > length) this.#history.pop()!.layer.undoLast();
    };
  }

  #layer(table: Table): Layer | undefined {
    const through = this.changedThrough(table);
    if (through && through.oid !== table.oid) {
      throw unsupported(
        `Using ${table.name} after a write to ${through.name}, which shares its rows,`,
        'Go through the parent table throughout.',
      );
    }
    return through && this.#layers.get(table.root);
  }
}

function file(
  index: Map<string | null, Set<string>>,
  column: number,
  { id, original, current }: PendingRow,
): void {
  for (const row of [original, current])
    if (row) entryOf(index, row[column] ?? null, () => new Set()).add(id);
}
