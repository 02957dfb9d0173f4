import type { DatabaseError } from 'pg';
import type { Cell } from '../../../plan/table.js';
import type { Raise } from '../../syntax/plpgsql/program.js';
import type { Connection } from '../../wire/connection.js';
import { databaseError, raisedMessages, sqlState } from '../../wire/errors.js';
import { recoverable } from '../rewrite/recoverable.js';

const SQLSTATE = /^[\dA-Z]{5}$/;

/** The error of a `RAISE`. `evaluate` gives an expression's value as text. */
export async function errorOf(
  connection: Connection,
  { condition, format, options }: Raise,
  evaluate: (expression: string) => Promise<Cell>,
): Promise<DatabaseError> {
  const texts: Cell[] = [];
  for (const expression of format) texts.push(await evaluate(expression));
  const given: Record<string, string> = {};
  for (const [name, expression] of Object.entries(options)) given[name] = (await evaluate(expression)) ?? '';

  const [template, ...values] = texts;
  const { errcode = condition, message, datatype, ...fields } = given;
  const formatted = template?.replaceAll(/%%?/g, (mark) =>
    mark === '%%' ? '%' : (values.shift() ?? '<NULL>'),
  );
  const code = await codeOf(connection, errcode ?? 'P0001');
  const error = databaseError(code, formatted ?? message ?? errcode ?? code, {
    ...fields,
    dataType: datatype,
  });
  const isLiteral = /^'([^']|'')*'$/.test(options.message ?? '');
  raisedMessages.set(error, template ?? (isLiteral ? message : undefined));
  return error;
}

/** Whether an `EXCEPTION WHEN` with these conditions catches an error. A code that ends in 000 names a whole class. */
export async function catches(
  connection: Connection,
  conditions: readonly string[],
  code: string,
): Promise<boolean> {
  for (const condition of conditions) {
    if (
      condition === 'others'
        ? code !== 'P0004'
        : code.startsWith((await codeOf(connection, condition)).replace(/000$/, ''))
    )
      return true;
  }
  return false;
}

const codes = new Map<string, string>();

/** PostgreSQL knows the conditions' names, and is asked to raise one. */
async function codeOf(connection: Connection, condition: string): Promise<string> {
  if (SQLSTATE.test(condition)) return condition;
  if (codes.has(condition)) return codes.get(condition)!;
  if (!/^\w+$/.test(condition))
    throw databaseError('42704', `unrecognized exception condition "${condition}"`);
  const raise = (): Promise<unknown> => connection.query(`DO $$ BEGIN RAISE "${condition}"; END $$`);
  const error = await recoverable(connection, raise).catch((thrown: unknown) => thrown);
  if ((error as Error).message !== condition) throw error;
  codes.set(condition, sqlState(error)!);
  return sqlState(error)!;
}
