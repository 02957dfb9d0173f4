import type { RowChange } from '../../plan/capture.js';
import type { Row } from '../../plan/table.js';
import type { Batch } from '../session/journal.js';
import type { Catalog } from './catalog.js';
import type { Table } from './table.js';

/** The table under which changes are recorded: a partition's root, so that a row is the same through either name. */
export function partitionRootOf(catalog: Catalog, table: Table): Table {
  const root = catalog.relation(table.root)?.table;
  return root?.partitions && !root.unsupportedReason ? root : table;
}

/** Converts a partition's rows and column positions to those of the whole table, whose order may differ. */
export class PartitionMapping {
  readonly #whole: Table;
  readonly #positionsInWhole: readonly number[];
  readonly #positionsInPart: readonly number[];

  constructor(
    catalog: Catalog,
    private readonly part: Table,
  ) {
    this.#whole = partitionRootOf(catalog, part);
    this.#positionsInWhole = positionsIn(this.#whole, part);
    this.#positionsInPart = positionsIn(part, this.#whole);
  }

  get isNeeded(): boolean {
    return this.#whole.oid !== this.part.oid;
  }

  rows(rows: readonly Row[]): readonly Row[] {
    return this.isNeeded ? rows.map((row) => this.#row(row)) : rows;
  }

  positions(positions: readonly number[] | undefined): number[] | undefined {
    return positions?.map((at) => this.#positionsInWhole[at]!);
  }

  batch<Change extends RowChange>(batch: Batch<Change>): Batch<Change> {
    if (!this.isNeeded) return batch;
    const { cause, rows, inserted, updated, sources = [] } = batch;
    return {
      table: this.#whole,
      cause,
      inserted: this.positions(inserted),
      updated: this.positions(updated),
      sources: new Map(
        [...sources].map(([at, from]) => [this.#positionsInWhole[at]!, this.positions(from)!]),
      ),
      rows: rows.map((row) => ({
        ...row,
        before: row.before && this.#row(row.before),
        after: row.after && this.#row(row.after),
        unknown: this.positions(row.unknown),
      })),
    };
  }

  #row(row: Row): Row {
    return this.#positionsInPart.map((at) => row[at] ?? null);
  }
}

function positionsIn(table: Table, { columns }: Table): number[] {
  return columns.map(({ name }) => table.columns.findIndex((column) => column.name === name));
}
