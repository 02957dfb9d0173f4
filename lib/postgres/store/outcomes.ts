import type { Attempt, Execution } from '../../plan/plan.js';
import type { Problem } from '../../plan/problem.js';
import type { ConnectionPool } from '../wire/connection-pool.js';
import type { Connection } from '../wire/connection.js';
import { sqlState } from '../wire/errors.js';
import type { Keyring } from './keyring.js';

type RefusedOutcome = Readonly<{ status: 'stale' | 'failed' | 'revoked'; problem: Problem }>;

export type ExecutedOutcome = Readonly<{ execution: Execution; attempt: Attempt }>;

export type PlanOutcome = RefusedOutcome | (ExecutedOutcome & Readonly<{ status: 'executed' }>);

type OutcomeStatus = PlanOutcome['status'];

/**
 * Deleting a plan deletes its outcome too, so a claim needs the plan's row, and keeps it locked against a sweep. No
 * execution writes that table, so reading it makes none of them conflict.
 */
const CLAIM = `
  INSERT INTO plannable.outcome (plan_id, status) SELECT id, 'executed' FROM plannable.plan WHERE id = $1 FOR KEY SHARE`;

/** The plan has an outcome, or has been deleted. */
export class AlreadyDecided extends Error {
  override readonly name = 'AlreadyDecided';
}

/** A plan has at most one outcome. Its primary key settles every race to execute, revoke or refuse. */
export class Outcomes {
  constructor(
    private readonly pool: ConnectionPool,
    private readonly keyring: Keyring,
  ) {}

  /** Marks the plan as executed, as an execution's first write. It waits for any other execution of the plan. */
  async claim(connection: Connection, id: string): Promise<void> {
    const { rowCount } = await connection.query(CLAIM, [id]).catch((error: unknown) => {
      throw sqlState(error) === '23505' ? new AlreadyDecided() : error;
    });
    if (rowCount === 0) throw new AlreadyDecided();
  }

  /** Whether the plan has an outcome, once any execution that has claimed it has ended. Throws if that takes long. */
  isDecided(id: string): Promise<boolean> {
    const insert = `INSERT INTO plannable.outcome (plan_id, status) VALUES ($1, 'failed') ON CONFLICT DO NOTHING`;
    return this.pool.use(async (connection) => {
      connection.defer('BEGIN ISOLATION LEVEL READ COMMITTED');
      connection.defer(`SET LOCAL lock_timeout = '2s'`);
      const [{ rowCount }] = await Promise.all([
        connection.query(insert, [id]),
        connection.query('ROLLBACK'),
      ]);
      return rowCount === 0;
    });
  }

  complete(connection: Connection, executed: ExecutedOutcome): void {
    const values = this.keyring.sealPart(executed.execution.plan_id, 'execution', executed);
    connection.defer('INSERT INTO plannable.execution VALUES ($1, $2)', values);
  }

  /** Replaces the record of an execution that has committed. */
  async amend(executed: ExecutedOutcome): Promise<void> {
    const values = this.keyring.sealPart(executed.execution.plan_id, 'execution', executed);
    await this.pool.query('UPDATE plannable.execution SET record = $2 WHERE plan_id = $1', values);
  }

  /** Records an attempt that did not commit. A failure here is ignored, so as not to hide the attempt's own error. */
  async noteAttempt(id: string, attempt: Attempt): Promise<void> {
    const insert = 'INSERT INTO plannable.attempt (plan_id, record) VALUES ($1, $2)';
    await this.pool.queryWithoutFsync(insert, this.keyring.sealPart(id, 'attempt', attempt)).catch(() => {});
  }

  /** The latest attempts that did not commit, oldest first. */
  async attempts(id: string): Promise<Attempt[]> {
    const select = 'SELECT record FROM plannable.attempt WHERE plan_id = $1 ORDER BY position DESC LIMIT 100';
    const { rows } = await this.pool.query(select, [id]);
    return rows.toReversed().flatMap(([sealed]) => this.keyring.open<Attempt>(`${id}/attempt`, sealed) ?? []);
  }

  /** Records a refusal, unless the plan has an outcome already. Returns the status that the plan ends up with. */
  refuse(id: string, refused: RefusedOutcome): Promise<OutcomeStatus> {
    return this.pool.use((connection) => this.refuseOn(connection, id, refused));
  }

  async refuseOn(connection: Connection, id: string, refused: RefusedOutcome): Promise<OutcomeStatus> {
    connection.defer(
      'INSERT INTO plannable.outcome (plan_id, status, problem) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING',
      [id, refused.status, this.keyring.seal(`${id}/problem`, refused.problem)],
    );
    const { rows } = await connection.query('SELECT status FROM plannable.outcome WHERE plan_id = $1', [id]);
    return rows[0]![0] as OutcomeStatus;
  }
}
