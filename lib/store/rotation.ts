import type { Database } from '../postgres/database.js';
import type { Keyring } from './keyring.js';

const BATCH = 100;

/** Each encrypted column that outlives a plan's expiry, with SQL for the place that its values are sealed to. */
const SEALED: readonly (readonly [table: string, column: string, place: string])[] = [
  ['plan', 'record', `id || '/record'`],
  ['plan', 'script', `id || '/script'`],
  ['page', 'contents', `plan_id || '/' || name`],
  ['outcome', 'problem', `plan_id || '/problem'`],
  ['execution', 'record', `plan_id || '/execution'`],
  ['attempt', 'record', `plan_id || '/attempt'`],
  ['outbox', 'args', `plan_id || '/effect.' || position`],
  ['outbox', 'last_error', `plan_id || '/error.' || position`],
  ['intent', 'compensations', `plan_id || '/intent'`],
];

/** Encrypts a batch of what older secrets sealed again with the newest. Returns how many values that was. */
export async function resealBatch(database: Database, keyring: Keyring): Promise<number> {
  let count = 0;
  for (const [table, column, place] of SEALED) {
    await database.use(async (connection) => {
      connection.defer('BEGIN ISOLATION LEVEL READ COMMITTED');
      const { rows } = await connection.query(
        `SELECT ctid, ${place}, ${column} FROM plannable.${table}
         WHERE encode(substring(${column} FROM 2 FOR 4), 'hex') = ANY (string_to_array($1, ','))
         LIMIT ${BATCH} FOR UPDATE SKIP LOCKED`,
        [keyring.olderKeyIds.join()],
      );
      for (const [ctid, where, sealed] of rows) {
        connection.defer(`UPDATE plannable.${table} SET ${column} = $2 WHERE ctid = $1`, [
          ctid!,
          keyring.seal(where!, keyring.open(where!, sealed!)),
        ]);
      }
      await connection.query('COMMIT');
      count += rows.length;
    });
  }
  return count;
}
