import { groupBy } from '../../../plan/multimap.js';
import { pick, type Row } from '../../../plan/table.js';
import type { Catalog } from '../../catalog/catalog.js';
import { positionsOf, type ForeignKey } from '../../catalog/table.js';
import { columnSide, lookup, type Join, type Match, type Side } from '../constraints/lookup.js';
import type { Prediction } from '../prediction.js';

/** A foreign key with both of its tables looked up. */
export class Reference {
  readonly parent: Side;
  readonly child: Side;

  constructor(
    catalog: Catalog,
    readonly key: ForeignKey,
  ) {
    const [parent, child] = [catalog.table(key.parent), catalog.table(key.child)];
    this.parent = columnSide(parent, positionsOf(parent, key.parentColumns));
    this.child = columnSide(child, positionsOf(child, key.childColumns));
  }

  /** The rows, stored or pending, that reference each of these parent rows. */
  children(prediction: Prediction, parents: readonly Row[], limit: number): Promise<Match[]> {
    const compare: Join['compare'] = (parent, child, at) => this.#equal(parent, child, at);
    const join = { probe: this.parent, target: this.child, compare, isEquality: () => true };
    return lookup(prediction, { ...join, withRows: true, limit }, parents);
  }

  /** The rows whose key matches no current parent row. `side` says whether they are parent rows or child rows. */
  async withoutParent(prediction: Prediction, side: Side, rows: readonly Row[]): Promise<Set<Row>> {
    const groups = [...groupBy(rows, (row) => JSON.stringify(pick(row, side.columns))).values()];
    const compare: Join['compare'] = (other, parent, at) => this.#equal(parent, other, at);
    const join = { probe: side, target: this.parent, compare, isEquality: () => true };
    const oneOfEach = groups.map(([row]) => row!);
    const matches = await lookup(prediction, join, oneOfEach);
    const found = new Set(matches.map(({ probe }) => probe));
    return new Set(groups.filter((_group, at) => !found.has(at)).flat());
  }

  #equal(parent: string, other: string, at: number): string {
    const { collation } = this.parent.table.columns[this.parent.columns[at]!]!;
    const differs = collation !== this.child.table.columns[this.child.columns[at]!]!.collation;
    return `${parent} ${this.key.operators[at]} ${other}${differs ? ` COLLATE ${collation ?? '"default"'}` : ''}`;
  }
}
