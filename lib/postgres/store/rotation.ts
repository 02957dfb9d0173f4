import type { ConnectionPool } from '../wire/connection-pool.js';
import { arrayOf } from '../wire/sql.js';
import { keyIdOf, type Keyring } from './keyring.js';

const BATCH = 100;

/** Each encrypted column, with SQL for the two halves of the `<owner>/<part>` place that `Keyring.seal` was given. */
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
 * Re-encrypts with the newest secret what older ones sealed, and yields how many values each batch re-encrypted. No
 * row stays locked beyond one statement. A value that changes meanwhile is left for the next sweep.
 */
export async function* reseal(pool: ConnectionPool, keyring: Keyring): AsyncGenerator<number> {
  for (const [table, column, owner, part] of SEALED) {
    const placeSql = `${owner} || '/' || ${part}`;
    const isOld = `${keyIdOf(column)} = ANY ($1::text[])`;
    const select = `
      SELECT ${owner}, ${placeSql}, ${column} FROM plannable.${table} WHERE ${isOld} AND ${owner} IN (
        SELECT ${owner} FROM plannable.${table} WHERE ${isOld} AND ${owner} > $2 ORDER BY 1 LIMIT ${BATCH})
      ORDER BY 1`;
    const update = `UPDATE plannable.${table} SET ${column} = $4 WHERE ${owner} = $1 AND ${placeSql} = $2 AND ${column} = $3`;
    for (let after = ''; ;) {
      const { rows } = await pool.query(select, [arrayOf(keyring.olderKeyIds), after]);
      if (rows.length === 0) break;
      let count = 0;
      for (const [id, place, sealed] of rows) {
        after = id!;
        const resealed = keyring.reseal(place!, sealed!);
        if (!resealed) continue;
        await pool.query(update, [id!, place!, sealed!, resealed]);
        count++;
      }
      yield count;
    }
  }
}
