import type { ConnectionPool } from '../wire/connection-pool.js';
import { arrayOf } from '../wire/sql.js';
import { keyIdOf, type Keyring } from './keyring.js';

const BATCH = 100;

/** Each encrypted column, with the id that its values belong to and SQL for the rest of their place. */
const SEALED: readonly (readonly [table: string, column: string, owner: string, part: string])[] = [
  ['plan', 'record', 'id', `'record'`],
  ['plan', 'script', 'id', `'script'`],
  ['page', 'contents', 'plan_id', 'name'],
  ['outcome', 'problem', 'plan_id', `'problem'`],
  ['execution', 'record', 'plan_id', `'execution'`],
  ['approval', 'record', 'plan_id', `'approval'`],
  ['attempt', 'record', 'plan_id', `'attempt'`],
  ['outbox', 'args', 'plan_id', `'effect.' || position`],
  ['outbox', 'last_error', 'plan_id', `'error.' || position`],
  ['intent', 'compensations', 'plan_id', `'intent'`],
  ['decision', 'record', 'id', `'record'`],
  ['decision', 'conflicts', 'id', `'conflicts'`],
  ['decision_read', 'inputs', 'decision_id', `'inputs'`],
];

/**
 * Encrypts what older secrets sealed again with the newest, in one pass over each column. Yields how many values
 * each batch found. No row is locked beyond one statement, and one that has changed meanwhile is left to the next pass.
 */
export async function* reseal(pool: ConnectionPool, keyring: Keyring): AsyncGenerator<number> {
  for (const [table, column, owner, part] of SEALED) {
    const place = `${owner} || '/' || ${part}`;
    const isOld = `${keyIdOf(column)} = ANY ($1::text[])`;
    const select = `
      SELECT ${owner}, ${place}, ${column} FROM plannable.${table} WHERE ${isOld} AND ${owner} IN (
        SELECT ${owner} FROM plannable.${table} WHERE ${isOld} AND ${owner} > $2 ORDER BY 1 LIMIT ${BATCH})
      ORDER BY 1`;
    const update = `UPDATE plannable.${table} SET ${column} = $4 WHERE ${owner} = $1 AND ${place} = $2 AND ${column} = $3`;
    for (let after = ''; ;) {
      const { rows } = await pool.query(select, [arrayOf(keyring.olderKeyIds), after]);
      if (rows.length === 0) break;
      let count = 0;
      for (const [id, where, sealed] of rows) {
        after = id!;
        const data = keyring.salvage(where!, sealed!);
        if (data === undefined) continue;
        await pool.query(update, [id!, where!, sealed!, keyring.seal(where!, data)]);
        count++;
      }
      yield count;
    }
  }
}
