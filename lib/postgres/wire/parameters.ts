import pg, { type Connection } from 'pg';
import type { Parameter } from './pipeline.js';

type PrepareValue = (value: unknown) => Parameter;

let prepareValue = (pg as { utils?: { prepareValue: PrepareValue } }).utils?.prepareValue;

/** A query's values as pg would send them. */
export function toParameters(values: readonly unknown[]): Parameter[] {
  const prepare = (prepareValue ??= valueMapperOfQuery());
  return values.map((value) => prepare(value));
}

/**
 * Older releases of pg have no `utils`, and 8.15.0 lets none of its files be imported. In all of them, a query hands
 * the same function to the connection that it is submitted to.
 */
function valueMapperOfQuery(): PrepareValue {
  let found: PrepareValue | undefined;
  const ignore = (): void => {};
  const connection = {
    parsedStatements: {},
    stream: {},
    parse: ignore,
    bind: ({ valueMapper }: { valueMapper: PrepareValue }) => (found = valueMapper),
    describe: ignore,
    execute: ignore,
    sync: ignore,
  };
  new pg.Query('SELECT $1', [null]).submit(connection as unknown as Connection);
  return found!;
}
