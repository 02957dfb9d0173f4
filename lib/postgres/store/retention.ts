import type { RedactedPage, StoredPage } from '../../plan/paging/pages.js';
import type { ConnectionPool } from '../wire/connection-pool.js';
import { arrayOf } from '../wire/sql.js';
import { fromStoredInputs, type ExecutionInputs } from './execution-inputs.js';
import { keyIdOf, type Keyring } from './keyring.js';
import type { ExecutedOutcome } from './outcomes.js';
import { insertPage } from './plans.js';
import { reseal } from './rotation.js';

const BATCH = 500;
const AGO = `now() - $1 * interval '1 ms'`;

/** Deletes expired plans with no outcome. One with an intent stays, since resolving that gives it an outcome. */
const DELETE_PLANS = `
  WITH due AS MATERIALIZED (
    SELECT id FROM plannable.plan p WHERE script IS NOT NULL AND expires_at < ${AGO}
      AND NOT EXISTS (SELECT FROM plannable.outcome WHERE plan_id = p.id)
      AND NOT EXISTS (SELECT FROM plannable.intent WHERE plan_id = p.id)
    LIMIT ${BATCH} FOR UPDATE SKIP LOCKED),
  pages AS (DELETE FROM plannable.page WHERE plan_id IN (TABLE due)),
  approvals AS (DELETE FROM plannable.approval WHERE plan_id IN (TABLE due)),
  attempts AS (DELETE FROM plannable.attempt WHERE plan_id IN (TABLE due))
  DELETE FROM plannable.plan WHERE id IN (TABLE due)`;

const DELETE_DECISIONS = `
  WITH due AS MATERIALIZED (
    SELECT id FROM plannable.decision WHERE expires_at < ${AGO} LIMIT ${BATCH} FOR UPDATE SKIP LOCKED),
  reads AS (DELETE FROM plannable.decision_read WHERE decision_id IN (TABLE due)),
  reservations AS (DELETE FROM plannable.reservation WHERE decision_id IN (TABLE due))
  DELETE FROM plannable.decision WHERE id IN (TABLE due)`;

/** Skips plans sealed with a secret that this instance lacks, because it could not write their redacted form. */
const DUE_FOR_ERASURE = `
  SELECT p.id FROM plannable.plan p JOIN plannable.outcome o ON o.plan_id = p.id
  WHERE p.script IS NOT NULL AND o.decided_at < ${AGO} AND ${keyIdOf('p.script')} = ANY ($2::text[])
  LIMIT ${BATCH}`;

const LOCK_INPUTS = 'SELECT script FROM plannable.plan WHERE id = $1 AND script IS NOT NULL FOR UPDATE';

/** Deletes, erases and re-encrypts stored records for the sweeper. Each call does one batch. */
export class Retention {
  constructor(
    private readonly pool: ConnectionPool,
    private readonly keyring: Keyring,
  ) {}

  async deleteExpired(grace: number): Promise<number> {
    const results = await this.pool.use((connection) =>
      Promise.all([DELETE_PLANS, DELETE_DECISIONS].map((text) => connection.query(text, [String(grace)]))),
    );
    return results.reduce((sum, { rowCount }) => sum + rowCount!, 0);
  }

  /** Starts re-encrypting what older secrets sealed. Undefined if the app has no older secret. */
  reseal(): AsyncGenerator<number> | undefined {
    return this.keyring.olderKeyIds.length > 0 ? reseal(this.pool, this.keyring) : undefined;
  }

  async dueForErasure(age: number): Promise<string[]> {
    const { rows } = await this.pool.query(DUE_FOR_ERASURE, [String(age), arrayOf(this.keyring.keyIds)]);
    return rows.map(([id]) => id!);
  }

  /** Removes a plan's execution inputs and result, and redacts its pages. `keep` gives pages to add from the inputs. */
  async erase(
    id: string,
    keep: (inputs: ExecutionInputs) => ReadonlyMap<string, unknown>,
    redact: (page: StoredPage) => RedactedPage,
  ): Promise<void> {
    const { keyring } = this;
    await this.pool.use(async (connection) => {
      connection.defer('BEGIN ISOLATION LEVEL READ COMMITTED');
      const [locked, , pages, executions] = await Promise.all([
        connection.query(LOCK_INPUTS, [id]),
        connection.query('UPDATE plannable.plan SET script = NULL, idempotency = NULL WHERE id = $1', [id]),
        connection.query('SELECT name, contents FROM plannable.page WHERE plan_id = $1', [id]),
        connection.query('SELECT record FROM plannable.execution WHERE plan_id = $1', [id]),
      ]);
      if (locked.rowCount === 0) return connection.rollback();

      const inputs = fromStoredInputs(keyring.tryOpen(`${id}/script`, locked.rows[0]![0]!));
      connection.defer('DELETE FROM plannable.page WHERE plan_id = $1', [id]);
      for (const page of inputs ? keep(inputs) : []) insertPage(connection, keyring, id, page);
      for (const [name, contents] of pages.rows) {
        const page = keyring.tryOpen<StoredPage>(`${id}/${name}`, contents);
        if (page) insertPage(connection, keyring, id, [name!, redact(page)]);
      }
      for (const [sealed] of executions.rows) {
        const executed = keyring.tryOpen<ExecutedOutcome>(`${id}/execution`, sealed);
        const result = { status: executed?.execution.result.status, headers: {}, body: { $erased: true } };
        const erased = { ...executed, execution: { ...executed?.execution, result } };
        const values = keyring.sealPart(id, 'execution', erased);
        connection.defer('UPDATE plannable.execution SET record = $2 WHERE plan_id = $1', values);
      }
      await connection.query('COMMIT');
    });
  }
}
