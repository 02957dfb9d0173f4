import type { ResolvedIsolation } from '../../plan/isolation.js';
import type { Conflict } from '../../plan/problem.js';
import { LOCK_KEYS, lockNames } from '../transactions/named-locks.js';
import type { ConnectionPool } from '../wire/connection-pool.js';
import type { Connection } from '../wire/connection.js';
import { arrayOf } from '../wire/sql.js';
import type { RecordedReads } from './execution-inputs.js';
import type { Keyring } from './keyring.js';

interface DecisionRecord {
  readonly caller: string;
  readonly isolation: ResolvedIsolation;
  readonly expiresAt: number;
  readonly leaseExpiresAt: number | null;
}

/** In storage, the isolation is named `terms`. */
type StoredRecord = Omit<DecisionRecord, 'isolation'> & Readonly<{ terms: ResolvedIsolation }>;

export interface StoredDecision extends DecisionRecord, RecordedReads {
  readonly id: string;
  /** Why it was aborted. Undefined while it is open. */
  readonly conflicts: readonly Conflict[] | undefined;
}

const RESERVE = `
  INSERT INTO plannable.reservation AS r (key, decision_id, expires_at)
  SELECT key, $2, now() + $3 * interval '1 ms' ${LOCK_KEYS}
  ON CONFLICT (key) DO UPDATE SET decision_id = excluded.decision_id, expires_at = excluded.expires_at
  WHERE r.expires_at <= clock_timestamp()`;

const RESERVED_BY_OTHERS = `
  SELECT FROM plannable.reservation
  WHERE key IN (SELECT key ${LOCK_KEYS}) AND expires_at > clock_timestamp() AND decision_id IS DISTINCT FROM $2 LIMIT 1`;

const RELEASE = 'DELETE FROM plannable.reservation WHERE decision_id = $1';

export class Decisions {
  constructor(
    private readonly pool: ConnectionPool,
    private readonly keyring: Keyring,
  ) {}

  /**
   * Stores a decision and reserves its named locks, after waiting for any execution that holds one of them. Returns
   * false, and stores nothing, if another decision has reserved one.
   */
  open(id: string, { isolation, ...rest }: DecisionRecord): Promise<boolean> {
    const record: StoredRecord = { ...rest, terms: isolation };
    const { locks } = isolation;
    return this.pool.use(async (connection) => {
      connection.defer('BEGIN ISOLATION LEVEL READ COMMITTED');
      if (locks.length > 0) {
        await lockNames(connection, locks);
        const leaseTime = String(record.leaseExpiresAt! - Date.now());
        const { rowCount } = await connection.query(RESERVE, [arrayOf(locks), id, leaseTime]);
        if (rowCount !== locks.length) return connection.rollback().then(() => false);
      }
      const values = [
        id,
        new Date(record.expiresAt).toISOString(),
        this.keyring.seal(`${id}/record`, record),
      ];
      connection.defer('INSERT INTO plannable.decision (id, expires_at, record) VALUES ($1, $2, $3)', values);
      await connection.query('COMMIT');
      return true;
    });
  }

  async find(id: string): Promise<StoredDecision | undefined> {
    const selectReads = 'SELECT inputs FROM plannable.decision_read WHERE decision_id = $1 ORDER BY position';
    const [decision, reads] = await this.pool.use((connection) =>
      Promise.all([
        connection.query('SELECT record, conflicts FROM plannable.decision WHERE id = $1', [id]),
        connection.query(selectReads, [id]),
      ]),
    );
    const [sealed, conflicts] = decision.rows[0] ?? [];
    const record = this.keyring.open<StoredRecord>(`${id}/record`, sealed);
    const inputs = reads.rows.map(([contents]) => this.keyring.open<RecordedReads>(`${id}/inputs`, contents));
    if (!record || !inputs.every((found) => found !== undefined)) return undefined;
    return {
      ...record,
      id,
      isolation: record.terms,
      conflicts: conflicts ? (this.keyring.open<Conflict[]>(`${id}/conflicts`, conflicts) ?? []) : undefined,
      reads: inputs.flatMap((found) => found.reads),
      sources: inputs.flatMap((found) => found.sources),
    };
  }

  /** Adds reads to a decision. This write waits for the disk, because a read lost in a crash would go unchecked. */
  async addInputs(id: string, { reads, sources }: RecordedReads): Promise<void> {
    const values = this.keyring.sealPart(id, 'inputs', { reads, sources });
    await this.pool.query(
      'INSERT INTO plannable.decision_read (decision_id, inputs) VALUES ($1, $2)',
      values,
    );
  }

  /** Returns false if it was aborted already. */
  async abort(id: string, conflicts: readonly Conflict[]): Promise<boolean> {
    const update = 'UPDATE plannable.decision SET conflicts = $2 WHERE id = $1 AND conflicts IS NULL';
    const { rowCount } = await this.pool.use((connection) => {
      connection.defer(RELEASE, [id]);
      return connection.query(update, this.keyring.sealPart(id, 'conflicts', conflicts));
    });
    return rowCount === 1;
  }

  async release(id: string): Promise<void> {
    await this.pool.queryWithoutFsync(RELEASE, [id]);
  }

  async isReservedByOthers(
    connection: Connection,
    locks: readonly string[],
    id: string | null,
  ): Promise<boolean> {
    return (await connection.query(RESERVED_BY_OTHERS, [arrayOf(locks), id])).rows.length > 0;
  }
}
