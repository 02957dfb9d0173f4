import { groupBy } from '../../../plan/multimap.js';
import { pick, type Row } from '../../../plan/table.js';
import type { Catalog } from '../../catalog/catalog.js';
import { positionsOf, type ForeignKey, type Table } from '../../catalog/table.js';
import { columnSide, lookup, type Match } from '../constraints/lookup.js';
import type { Prediction } from '../prediction.js';

interface End {
  readonly table: Table;
  readonly columns: readonly number[];
}

/** A foreign key with both of its tables looked up. */
export class Reference {
  readonly parent: End;
  readonly child: End;

  constructor(
    catalog: Catalog,
    readonly key: ForeignKey,
  ) {
    const [parent, child] = [catalog.table(key.parent), catalog.table(key.child)];
    this.parent = { table: parent, columns: positionsOf(parent, key.parentColumns) };
    this.child = { table: child, columns: positionsOf(child, key.childColumns) };
  }

  /** The rows that now reference each of these parent rows. */
  children(prediction: Prediction, parents: readonly Row[], limit: number): Promise<Match[]> {
    return lookup(
      prediction,
      {
        probe: columnSide(this.parent.table, this.parent.columns),
        target: columnSide(this.child.table, this.child.columns),
        compare: (parent, child, at) => this.#equal(parent, child, at),
        isEquality: () => true,
        withRows: true,
        limit,
      },
      parents,
    );
  }

  /** Those of these rows, from either end, whose key no parent row has now. */
  async withoutParent(
    prediction: Prediction,
    { table, columns }: End,
    rows: readonly Row[],
  ): Promise<Set<Row>> {
    const groups = [...groupBy(rows, (row) => JSON.stringify(pick(row, columns))).values()];
    const matches = await lookup(
      prediction,
      {
        probe: columnSide(table, columns),
        target: columnSide(this.parent.table, this.parent.columns),
        compare: (other, parent, at) => this.#equal(parent, other, at),
        isEquality: () => true,
      },
      groups.map(([row]) => row!),
    );
    const found = new Set(matches.map(({ probe }) => probe));
    return new Set(groups.filter((_group, at) => !found.has(at)).flat());
  }

  #equal(parent: string, other: string, at: number): string {
    const { collation } = this.parent.table.columns[this.parent.columns[at]!]!;
    const differs = collation !== this.child.table.columns[this.child.columns[at]!]!.collation;
    return `${parent} ${this.key.operators[at]} ${other}${differs ? ` COLLATE ${collation ?? '"default"'}` : ''}`;
  }
}
