import { Blocker } from '../../plan/issue.js';
import { actionOf } from '../../plan/net-changes.js';
import type { Row } from '../../plan/table.js';
import type { Batch } from '../session/journal.js';
import type { Run } from '../session/run.js';
import { trackCountsOff } from '../wire/errors.js';
import { arrayOf, quote } from '../wire/sql.js';

/** A row that moves between partitions counts as a delete and an insert, which changes neither of these sums. */
const COUNTERS = `
  SELECT whole, whole::regclass AS name,
    sum(pg_stat_get_xact_tuples_inserted(part) - pg_stat_get_xact_tuples_deleted(part)) AS added,
    sum(pg_stat_get_xact_tuples_updated(part) + pg_stat_get_xact_tuples_deleted(part)) AS replaced,
    current_setting('track_counts')
  FROM unnest($1::oid[]) whole,
    LATERAL (SELECT whole UNION SELECT relid FROM pg_partition_tree(whole)) parts(part)
  GROUP BY whole ORDER BY whole`;

interface ObservedChanges {
  readonly batches: readonly Batch[];
  /** For each table, how many more updates the server may have made to rows that are already in `batches`. */
  readonly overlaps?: ReadonlyMap<number, number>;
}

/** Asks the server what the transaction wrote, so that nothing is committed that was not observed. */
export class Audit {
  readonly #declared = new Set<number>();

  constructor(private readonly run: Run) {}

  /** Exempts the tables that a fired trigger is declared to write. */
  async allow(tables: readonly string[]): Promise<void> {
    const names = tables.map((table) => quote(...table.split('.')));
    await this.run.catalog.resolve(names);
    for (const name of names) this.#declared.add(this.run.catalog.relation(name)?.oid ?? 0);
  }

  allows(oid: number): boolean {
    return this.#declared.has(oid);
  }

  /**
   * Runs a statement between two readings of the server's row counters. Returns its result, and a function that throws
   * if the observed changes do not explain the difference.
   */
  async count<T>(send: () => Promise<T>): Promise<[T, (observed: ObservedChanges) => void]> {
    const { connection, writableTables } = this.run;
    const tables = [arrayOf(writableTables)];
    const [before, result, after] = await Promise.all([
      connection.query(COUNTERS, tables),
      send(),
      connection.query(COUNTERS, tables),
    ]);
    const reconcile = (observed: ObservedChanges): void =>
      after.rows.forEach((row, at) => this.#reconcile(before.rows[at]!, row, observed));
    return [result, reconcile];
  }

  /** Throws if a table outside `writableTables` was written. No counter covers it, but its write lock shows it. */
  async finish(): Promise<void> {
    const { connection, writableTables } = this.run;
    const allowed = arrayOf([...writableTables, ...this.#declared]);
    const { rows } = await connection.query('SELECT * FROM plannable.others_written($1)', [allowed]);
    if (rows[0]) throw unaccounted(rows[0][0]!);
  }

  #reconcile(before: Row, after: Row, { batches, overlaps }: ObservedChanges): void {
    if (after[4] !== 'on') throw trackCountsOff();
    const oid = Number(after[0]);
    if (this.#declared.has(oid)) return;
    const counts = { insert: 0, update: 0, delete: 0 };
    for (const { table, rows } of batches)
      if (table.oid === oid) for (const row of rows) counts[actionOf(row)]++;
    const [added, replaced] = [2, 3].map((at) => Number(after[at]) - Number(before[at]));
    const surplus = replaced! - counts.update - counts.delete;
    if (added !== counts.insert - counts.delete || surplus > (overlaps?.get(oid) ?? 0))
      throw unaccounted(after[1]!);
  }
}

export function unaccounted(table: string): Blocker {
  return new Blocker(
    'undeclared_write',
    `The database changed rows of ${table} that the plan does not account for.`,
    `If a trigger does that, add '${table.replaceAll('"', '')}' to its writes under triggers in PlannableModule's options.`,
  );
}
