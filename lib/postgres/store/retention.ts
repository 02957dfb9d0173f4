import type { RedactedPage, StoredPage } from '../../plan/paging/pages.js';
import type { ConnectionPool } from '../wire/connection-pool.js';
import type { Connection } from '../wire/connection.js';
import { arrayOf } from '../wire/sql.js';
import { fromStoredInputs, type ExecutionInputs } from './execution-inputs.js';
import { keyIdOf, type Keyring } from './keyring.js';
import type { ExecutedOutcome } from './outcomes.js';
import { releaseCharges } from './quotas.js';
import { reseal } from './rotation.js';

const BATCH = 500;
const AGO = `now() - $1 * interval '1 ms'`;

const BEGIN = 'BEGIN ISOLATION LEVEL READ COMMITTED';

/** A plan stays while it has an effect to deliver, a dead letter, or an intent that may yet queue compensations. */
const isSettled = (id: string): string => `
  NOT EXISTS (SELECT FROM plannable.intent WHERE plan_id = ${id})
  AND NOT EXISTS (SELECT FROM plannable.outbox WHERE plan_id = ${id} AND state IN ('pending', 'dead'))`;

/** Selects and locks plans to delete. `only` narrows the search. */
type Due = (only: string) => string;

const EXPIRED: Due = (only) => `
  SELECT id FROM plannable.plan p WHERE script IS NOT NULL AND expires_at < ${AGO} ${only && `AND id = ${only}`}
    AND NOT EXISTS (SELECT FROM plannable.outcome WHERE plan_id = p.id) AND ${isSettled('p.id')}
  LIMIT ${BATCH} FOR UPDATE SKIP LOCKED`;

const endedAs =
  (statuses: string): Due =>
  (only) => `
  SELECT plan_id FROM plannable.outcome o WHERE status IN (${statuses}) AND decided_at < ${AGO}
    ${only && `AND plan_id = ${only}`} AND ${isSettled('o.plan_id')}
  LIMIT ${BATCH} FOR UPDATE SKIP LOCKED`;

const REFUSED = endedAs(`'stale', 'failed', 'revoked'`);
const EXECUTED = endedAs(`'executed'`);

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

const SELECT_PAGE = 'SELECT contents FROM plannable.page WHERE plan_id = $1 AND name = $2';

const PUT_PAGE = `
  INSERT INTO plannable.page VALUES ($1, $2, $3) ON CONFLICT (plan_id, name) DO UPDATE SET contents = excluded.contents`;

/** What erasure needs to know of a plan's contents. */
export interface Erasure {
  /** The pages to add in place of the execution inputs. */
  readonly keep: (inputs: ExecutionInputs) => ReadonlyMap<string, unknown>;
  readonly redact: (page: StoredPage) => RedactedPage;
  readonly hidesNothing: (page: StoredPage) => boolean;
}

/** Deletes all that is stored of these plans, in the connection's READ COMMITTED transaction. */
export function deletePlans(connection: Connection, ids: readonly string[]): void {
  // The plan goes before its outcome, since a claim takes them in that order too.
  connection.defer('DELETE FROM plannable.plan WHERE id = ANY ($1::text[])', [arrayOf(ids)]);
  for (const table of ['approval', 'attempt', 'intent', 'outbox', 'page', 'execution', 'outcome'])
    connection.defer(`DELETE FROM plannable.${table} WHERE plan_id = ANY ($1::text[])`, [arrayOf(ids)]);
  releaseCharges(connection, ids);
}

/** Deletes, erases and re-encrypts stored records for the sweeper. Each call does one batch. */
export class Retention {
  constructor(
    private readonly pool: ConnectionPool,
    private readonly keyring: Keyring,
  ) {}

  /** Deletes the decisions, and the plans that never executed, that ended more than `grace` milliseconds ago. */
  async deleteUnexecuted(grace: number): Promise<number> {
    const decisions = await this.pool.query(DELETE_DECISIONS, [String(grace)]);
    return decisions.rowCount! + (await this.#delete(EXPIRED, grace)) + (await this.#delete(REFUSED, grace));
  }

  deleteExecuted(age: number): Promise<number> {
    return this.#delete(EXECUTED, age);
  }

  /** Starts re-encrypting what older secrets sealed. Undefined if the app has no older secret. */
  reseal(): AsyncGenerator<number> | undefined {
    return this.keyring.olderKeyIds.length > 0 ? reseal(this.pool, this.keyring) : undefined;
  }

  async dueForErasure(age: number): Promise<string[]> {
    const { rows } = await this.pool.query(DUE_FOR_ERASURE, [String(age), arrayOf(this.keyring.keyIds)]);
    return rows.map(([id]) => id!);
  }

  /** Removes a plan's execution inputs and result, and redacts its pages. */
  async erase(id: string, erasure: Erasure): Promise<void> {
    const { keyring } = this;
    await this.pool.use(async (connection) => {
      connection.defer(BEGIN);
      const [locked, , pages, executions] = await Promise.all([
        connection.query(LOCK_INPUTS, [id]),
        connection.query('UPDATE plannable.plan SET script = NULL, idempotency = NULL WHERE id = $1', [id]),
        connection.query('SELECT name FROM plannable.page WHERE plan_id = $1', [id]),
        connection.query('SELECT record FROM plannable.execution WHERE plan_id = $1', [id]),
      ]);
      if (locked.rowCount === 0) return connection.rollback();

      const inputs = fromStoredInputs(keyring.tryOpen(`${id}/script`, locked.rows[0]![0]!));
      for (const [name, page] of inputs ? erasure.keep(inputs) : [])
        connection.defer(PUT_PAGE, [id, name, keyring.sealCompressed(`${id}/${name}`, page)]);
      // One page at a time, so that a large plan takes little memory and lets other requests in between.
      for (const [name] of pages.rows) await this.#erasePage(connection, id, name!, erasure);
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

  /** A redacted page repeats its column names in every row, so it is compressed. */
  async #erasePage(connection: Connection, id: string, name: string, erasure: Erasure): Promise<void> {
    const place = `${id}/${name}`;
    const hex = (await connection.query(SELECT_PAGE, [id, name])).rows[0]?.[0] ?? '';
    const page = this.keyring.tryOpen<StoredPage>(place, hex);
    if (!page)
      return connection.defer('DELETE FROM plannable.page WHERE plan_id = $1 AND name = $2', [id, name]);
    const redacted = this.keyring.sealCompressed(place, erasure.redact(page));
    // A row's revision takes more room than a very narrow row does.
    if (redacted.length * 2 > hex.length && erasure.hidesNothing(page)) return;
    connection.defer(PUT_PAGE, [id, name, redacted]);
  }

  #delete(due: Due, age: number): Promise<number> {
    return this.pool.use(async (connection) => {
      const idsOf = async (text: string, ...values: string[]): Promise<string[]> =>
        (await connection.query(text, [String(age), ...values])).rows.map(([id]) => id!);
      connection.defer(BEGIN);
      const locked = await idsOf(due(''));
      // An execution may have committed between that statement's snapshot and its locks, so it is asked again.
      const ids = locked.length > 0 ? await idsOf(due('ANY ($2::text[])'), arrayOf(locked)) : [];
      if (ids.length > 0) deletePlans(connection, ids);
      await connection.query('COMMIT');
      return ids.length;
    });
  }
}
