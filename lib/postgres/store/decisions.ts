import type { ResolvedIsolation } from '../../plan/isolation.js';
import type { Conflict } from '../../plan/problem.js';
import { LOCK_KEYS, lockNames } from '../transactions/named-locks.js';
import type { ConnectionPool } from '../wire/connection-pool.js';
import type { Connection } from '../wire/connection.js';
import { arrayOf } from '../wire/sql.js';
import type { RecordedReads } from './execution-inputs.js';
import type { Keyring } from './keyring.js';
import { WITHOUT_FSYNC } from './plans.js';

export interface DecisionRecord {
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

export class Decisions {
  constructor(
    private readonly pool: ConnectionPool,
    private readonly keyring: Keyring,
  ) {}

  /** Reserves all of its locks, or stores nothing and returns false. It waits for executions that hold one. */
  open(id: string, { isolation, ...rest }: DecisionRecord): Promise<boolean> {
    const record: StoredRecord = { ...rest, terms: isolation };
    const { locks } = isolation;
    return this.pool.use(async (connection) => {
      connection.defer('BEGIN ISOLATION LEVEL READ COMMITTED');
      if (locks.length > 0) {
        await lockNames(connection, locks);
        const { rowCount } = await connection.query(RESERVE, [
          arrayOf(locks),
          id,
          String(record.leaseExpiresAt! - Date.now()),
        ]);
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
    const [decision, reads] = await this.pool.use((connection) =>
      Promise.all([
        connection.query('SELECT record, conflicts FROM plannable.decision WHERE id = $1', [id]),
        connection.query(
          'SELECT inputs FROM plannable.decision_read WHERE decision_id = $1 ORDER BY position',
          [id],
        ),
      ]),
    );
    const open = (part: string, sealed?: string | null): unknown =>
      sealed ? this.keyring.open(`${id}/${part}`, sealed) : undefined;
    const [sealed, conflicts] = decision.rows[0] ?? [];
    const record = open('record', sealed) as StoredRecord | undefined;
    const inputs = reads.rows.map(([contents]) => open('inputs', contents) as RecordedReads | undefined);
    if (!record || !inputs.every((found) => found !== undefined)) return undefined;
    return {
      ...record,
      id,
      isolation: record.terms,
      conflicts: conflicts ? ((open('conflicts', conflicts) as Conflict[] | undefined) ?? []) : undefined,
      reads: inputs.flatMap((found) => found.reads),
      sources: inputs.flatMap((found) => found.sources),
    };
  }

  /** It waits for disk: a read that a crash lost would no longer be checked. */
  async addInputs(id: string, { reads, sources }: RecordedReads): Promise<void> {
    const sealed = this.keyring.seal(`${id}/inputs`, { reads, sources });
    await this.pool.query('INSERT INTO plannable.decision_read (decision_id, inputs) VALUES ($1, $2)', [
      id,
      sealed,
    ]);
  }

  /** Returns false if it was aborted already. */
  async abort(id: string, conflicts: readonly Conflict[]): Promise<boolean> {
    const { rowCount } = await this.pool.use((connection) => {
      connection.defer('DELETE FROM plannable.reservation WHERE decision_id = $1', [id]);
      return connection.query(
        'UPDATE plannable.decision SET conflicts = $2 WHERE id = $1 AND conflicts IS NULL',
        [id, this.keyring.seal(`${id}/conflicts`, conflicts)],
      );
    });
    return rowCount === 1;
  }

  async release(id: string): Promise<void> {
    await this.pool.use((connection) => {
      connection.defer(WITHOUT_FSYNC);
      return connection.query('DELETE FROM plannable.reservation WHERE decision_id = $1', [id]);
    });
  }

  async isReservedByOthers(
    connection: Connection,
    locks: readonly string[],
    id: string | null,
  ): Promise<boolean> {
    return (await connection.query(RESERVED_BY_OTHERS, [arrayOf(locks), id])).rows.length > 0;
  }
}
