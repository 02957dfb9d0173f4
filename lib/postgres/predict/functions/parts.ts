import pg from 'pg';
import type { Accessor, Target } from '../../syntax/plpgsql/program.js';
import { arrayOf, quote } from '../../wire/sql.js';
import { assign } from './assignment.js';
import { evaluate, evaluateInto, placeOf } from './expressions.js';
import type { Environment, Lanes } from './variables.js';

const PARTS = 'plannable.parts';

/** `target := value`, where the target may be a part of a variable, such as `tags[1]` or `NEW.address.city`. */
export function runAssignment(
  environment: Environment,
  { target, path = [], value }: Readonly<{ target: Target; path?: readonly Accessor[]; value: string }>,
  lanes: Lanes,
): Promise<void> {
  const length = target.findLastIndex((_name, at) => environment.scope.find(target.slice(0, at + 1))) + 1;
  const accessors = [...target.slice(length).map((field) => ({ field })), ...path];
  // Only a field can have fields of its own. Any other name that is not found is a mistake.
  if (accessors.length === 0 || length < Math.min(target.length, 2))
    return evaluateInto(environment, placeOf(environment, target), value, lanes);
  return assignPart(environment, target.slice(0, length), accessors, value, lanes);
}

/** No expression does what such an assignment does, so the server makes it in a `DO` block, on a copy of the whole. */
async function assignPart(
  environment: Environment,
  whole: Target,
  path: readonly Accessor[],
  value: string,
  lanes: Lanes,
): Promise<void> {
  const { prediction } = environment;
  const subscripts = path.flatMap((step) => ('bounds' in step ? step.bounds.filter(Boolean) : []));
  const { fields, rows, unknown } = await evaluate(
    environment,
    [quote(...whole), ...subscripts, value].join(', '),
    lanes,
  );

  const inputs = fields.map(({ baseType }, at) => `given[${at + 1}]::${baseType}`);
  const [initial, assigned] = [inputs.shift(), inputs.pop()];
  const part = path.map((step) =>
    'field' in step
      ? `.${quote(step.field)}`
      : `[${step.bounds.map((bound) => bound && inputs.shift()).join(':')}]`,
  );
  const block = `
    DECLARE whole ${fields[0]!.baseType}; given text[]; results text[];
    BEGIN
      FOREACH given SLICE 1 IN ARRAY pg_catalog.current_setting('${PARTS}')::text[] LOOP
        whole := ${initial};
        whole${part.join('')} := ${assigned};
        results := pg_catalog.array_append(results, whole::text);
      END LOOP;
      PERFORM pg_catalog.set_config('${PARTS}', results::text, true);
    END`;
  const given = `{${rows.map((row) => arrayOf(row ?? fields.map(() => null))).join()}}`;
  prediction.connection.defer(`SELECT pg_catalog.set_config('${PARTS}', $1, true)`, [given]);
  const [, results] = await Promise.all([
    prediction.connection.query(`DO ${pg.escapeLiteral(block)}`),
    prediction.connection.query(`SELECT pg_catalog.unnest(pg_catalog.current_setting('${PARTS}')::text[])`),
  ]);
  const values = { fields: fields.slice(0, 1), rows: results.rows, unknown: unknown.length > 0 ? [0] : [] };
  return assign(prediction, placeOf(environment, whole), values, lanes);
}
