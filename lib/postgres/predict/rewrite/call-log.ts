import type { FuncCall } from 'libpg-query';
import type { Row } from '../../../plan/table.js';
import type { Definition } from '../../catalog/definition.js';
import { isPredicted } from '../../wire/errors.js';
import type { Result, Sql } from '../../wire/pipeline.js';
import { arrayOf, parseRows } from '../../wire/sql.js';
import { checkpoint, type Prediction } from '../prediction.js';
import { recoverable } from './recoverable.js';

// A query cannot wait while a function that it calls is followed. So in place of each call it logs the arguments, and
// takes the result from a parameter. The calls in the log are then followed, and the query is run again with their
// results, until it makes no call that is new.

const LOG = 'plannable.calls';

/** One place in a query where a function is called whose body the preview follows. */
export interface CallSite {
  readonly node: FuncCall;
  /** Undefined for `pg_notify`. */
  readonly definition: Definition | undefined;
  /** The inputs whose values only execution decides. */
  readonly unknownArguments: readonly number[];
}

interface FollowedCall {
  readonly site: number;
  readonly args: Row;
  readonly result: string;
  readonly undo: () => void;
}

/** The result of a function that returns nothing, which is also what a call gives until it has been followed. */
const NOTHING = '[[]]';

export class CallLog {
  readonly #sites: (CallSite & { readonly parameter: number })[] = [];
  readonly #followed: FollowedCall[] = [];

  constructor(private readonly prediction: Prediction) {}

  /** SQL that logs a call and gives its rows as JSON. The query's parameter number `parameter` is for the results. */
  add(site: CallSite, args: readonly string[], parameter: number): string {
    const at = this.#sites.push({ ...site, parameter }) - 1;
    // The entry comes first, since its arguments may log calls of their own.
    const logged = `pg_catalog.set_config('${LOG}', ROW(${[at, ...args].join(', ')})::text || pg_catalog.current_setting('${LOG}'), true)`;
    const number = `CASE WHEN ${logged} IS NOT NULL THEN ${increment(`${LOG}_${at}`)} END`;
    return `coalesce(($${parameter})[${number}], '${NOTHING}')::jsonb`;
  }

  /** Runs a query until every call that it makes has been followed. */
  async settle(sql: Sql, send: (sql: Sql) => Promise<Result>): Promise<Result> {
    const { connection } = this.prediction;
    for (;;) {
      const values = [...sql.values!];
      connection.defer(`SET LOCAL ${LOG} = ''`);
      for (const [at, { parameter }] of this.#sites.entries()) {
        connection.defer(`SET LOCAL ${LOG}_${at} = 0`);
        values[parameter - 1] = arrayOf(
          this.#followed.filter(({ site }) => site === at).map(({ result }) => result),
        );
      }
      const [result, log] = await Promise.all([send({ ...sql, values }), connection.query(`SHOW ${LOG}`)]);
      if (await this.#follow(parseRows(log.rows[0]![0]!).toReversed())) return result;
    }
  }

  /** Brings the followed calls in line with the log. Returns true if the query had the right result for each. */
  async #follow(log: readonly Row[]): Promise<boolean> {
    const { prediction } = this;
    const changedAt = this.#followed.findIndex((call, at) => !log[at] || !this.#isSame(call, log[at]));
    const [firstDropped] = changedAt < 0 ? [] : this.#followed.splice(changedAt);
    firstDropped?.undo();
    let wasRight = !firstDropped;
    for (const [at, [site, ...args]] of log.slice(this.#followed.length).entries()) {
      const isCertain = wasRight || at === 0;
      const undo = checkpoint(prediction);
      const call = (): Promise<readonly Row[]> =>
        prediction.engine.call(prediction, this.#sites[Number(site)]!, args);
      let rows: readonly Row[];
      try {
        rows = await (isCertain ? call() : recoverable(prediction.connection, call));
      } catch (error) {
        // Its arguments may rest on a result that the query did not have yet.
        if (isCertain || !isPredicted(error)) throw error;
        undo();
        return false;
      }
      this.#followed.push({ site: Number(site), args, undo, result: JSON.stringify(rows) });
      wasRight &&= JSON.stringify(rows) === NOTHING;
    }
    return wasRight;
  }

  #isSame({ site, args }: FollowedCall, [logged, ...cells]: Row): boolean {
    const { unknownArguments } = this.#sites[site]!;
    return (
      site === Number(logged) && args.every((cell, at) => cell === cells[at] || unknownArguments.includes(at))
    );
  }
}

/** SQL that adds one to a setting, and gives the sum. */
export function increment(setting: string): string {
  return `pg_catalog.set_config('${setting}', (pg_catalog.current_setting('${setting}')::int8 + 1)::text, true)::int8`;
}
