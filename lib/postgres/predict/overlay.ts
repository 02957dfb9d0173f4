import { entryOf } from '../../plan/multimap.js';
import type { Row } from '../../plan/table.js';
import type { Table } from '../catalog/table.js';
import { unsupported } from '../errors.js';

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

interface Layer {
  readonly table: Table;
  readonly rows: Map<string, PendingRow>;
  /** For a column, the rows that have ever held each value. Extra candidates are harmless, so nothing is removed. */
  readonly indexes: Map<number, Map<string | null, Set<string>>>;
}

/** The rows that a preview would have written, which its later statements read through. */
export class Overlay {
  readonly #layers = new Map<number, Layer>();
  readonly #undo: [Layer, string, PendingRow | undefined][] = [];
  #counter = 0;

  get isEmpty(): boolean {
    return this.#undo.length === 0;
  }

  newId(): string {
    return `new${this.#counter++}`;
  }

  /** The table through which this one's rows have been changed: itself, or another of its partition tree. */
  changedThrough(table: Table): Table | undefined {
    const layer = this.#layers.get(table.root);
    return layer?.rows.size ? layer.table : undefined;
  }

  get(table: Table, id: string): PendingRow | undefined {
    return this.#layer(table)?.rows.get(id);
  }

  set(table: Table, id: string, before: Row | null, current: Row | null): void {
    const layer = this.#layer(table) ?? { table, rows: new Map(), indexes: new Map() };
    this.#layers.set(table.root, layer);
    const previous = layer.rows.get(id);
    const row = { id, original: previous ? previous.original : before, current, order: this.#counter++ };
    layer.rows.set(id, row);
    this.#undo.push([layer, id, previous]);
    for (const [column, index] of layer.indexes) file(index, column, row);
  }

  /**
   * The changed rows that can matter under these filters, oldest write first. Sending all of them with every
   * statement would make a loop of writes quadratic.
   */
  rows(table: Table, filters: readonly Filter[] = []): PendingRow[] {
    const layer = this.#layer(table);
    if (!layer) return [];
    let [narrowest, size]: [Iterable<string>[], number] = [[layer.rows.keys()], layer.rows.size];
    for (const { column, values } of filters) {
      const index = entryOf(layer.indexes, column, () => indexOf(layer, column));
      const sets = [...new Set(values)].flatMap((value) => index.get(value) ?? []);
      const candidates = sets.reduce((sum, ids) => sum + ids.size, 0);
      if (candidates < size) [narrowest, size] = [sets, candidates];
    }
    return [...new Set(narrowest.flatMap((ids) => [...ids]))]
      .flatMap((id) => layer.rows.get(id) ?? [])
      .toSorted((a, b) => a.order - b.order);
  }

  size(table: Table): number {
    return this.#layer(table)?.rows.size ?? 0;
  }

  checkpoint(): () => void {
    const length = this.#undo.length;
    return () => {
      for (const [layer, id, previous] of this.#undo.splice(length).toReversed()) {
        if (!previous) layer.rows.delete(id);
        else layer.rows.set(id, previous);
        if (previous) for (const [column, index] of layer.indexes) file(index, column, previous);
      }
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

function indexOf(layer: Layer, column: number): Map<string | null, Set<string>> {
  const index = new Map<string | null, Set<string>>();
  for (const row of layer.rows.values()) file(index, column, row);
  return index;
}

function file(
  index: Map<string | null, Set<string>>,
  column: number,
  { id, original, current }: PendingRow,
): void {
  for (const row of [original, current])
    if (row) entryOf(index, row[column] ?? null, () => new Set()).add(id);
}
