import type { Write } from '../../plan/capture.js';
import { forEachInSteps, type Steps } from '../../plan/pacing.js';
import type { ClockTimes } from '../../plan/unknowns/clock-times.js';
import { mayHoldTime } from '../../plan/unknowns/tokens.js';
import type { Catalog } from '../catalog/catalog.js';
import { yieldsVaryingValue } from '../catalog/volatility.js';
import type { CheckedStatement } from '../session/run.js';
import type { Result } from '../wire/pipeline.js';

/** Tells the times that came from a clock from those that the app read, by which way each first crossed the wire. */
export class TimeOrigins {
  constructor(
    private readonly catalog: Catalog,
    private readonly times: ClockTimes,
  ) {}

  /** What a query computes from the clock is not exact, though the stored columns beside it are. */
  *read(call: CheckedStatement, { fields, rows }: Result): Steps {
    let isExact: boolean[] | undefined;
    yield* forEachInSteps(rows, (row) => {
      row.forEach((cell, at) => {
        if (cell !== null && mayHoldTime(cell) && (isExact ??= this.#exactFields(call, fields))[at])
          this.times.noteKnown(cell);
      });
    });
  }

  /**
   * The stored rows that a write's values come from are checked at execute, so any other time in it came from a clock.
   * Where they cannot be checked, only the write's own arguments count, and nothing that is computed from them.
   */
  *written(
    call: CheckedStatement,
    writes: readonly Write[],
    { copiesUnchecked }: { copiesUnchecked: boolean },
  ): Steps {
    const among = copiesUnchecked ? this.#clockArguments(call) : undefined;
    for (const value of call.values) if (typeof value === 'string') this.times.noteSent(value);
    for (const { table, rows } of writes) {
      // A bulk write gives many rows one value.
      const latest: (string | null | undefined)[] = [];
      yield* forEachInSteps(rows, ({ before, after, unknown }) => {
        after?.forEach((cell, at) => {
          if (cell === null || cell === latest[at] || cell === before?.[at]) return;
          latest[at] = cell;
          if (unknown?.includes(at)) this.times.noteClock(cell);
          else this.times.noteSent(cell, table.columns[at]!.name, among);
        });
      });
    }
  }

  #exactFields(call: CheckedStatement, fields: Result['fields']): boolean[] {
    const { catalog } = this;
    const usesClock =
      this.#clockArguments(call).size > 0 || call.parts.some(({ node }) => yieldsVaryingValue(catalog, node));
    return fields.map(({ tableID }) => !usesClock || catalog.relation(tableID)?.isTable === true);
  }

  #clockArguments({ statement, values }: CheckedStatement): Set<number> {
    return this.times.candidatesIn([statement.text, ...values]);
  }
}
