import type { Attempt, Execution } from '../../plan/plan.js';
import type { Problem } from '../../plan/problem.js';
import type { ConnectionPool } from '../wire/connection-pool.js';
import type { Connection } from '../wire/connection.js';
import { sqlState } from '../wire/errors.js';
import type { Keyring } from './keyring.js';
import { WITHOUT_FSYNC } from './plans.js';

export type RefusedOutcome = Readonly<{ status: 'stale' | 'failed' | 'revoked'; problem: Problem }>;

export type ExecutedOutcome = Readonly<{ execution: Execution; attempt: Attempt }>;

export type PlanOutcome = RefusedOutcome | (ExecutedOutcome & Readonly<{ status: 'executed' }>);

export class AlreadyDecided extends Error {
  override readonly name = 'AlreadyDecided';
}

/** A plan has at most one outcome. Its primary key settles every race to execute, revoke or refuse. */
export class Outcomes {
  constructor(
    private readonly pool: ConnectionPool,
    private readonly keyring: Keyring,
  ) {}

  /** The first write of an execution. It waits for any other that is under way. */
  async claim(connection: Connection, id: string): Promise<void> {
    try {
      await connection.query(`INSERT INTO plannable.outcome (plan_id, status) VALUES ($1, 'executed')`, [id]);
    } catch (error) {
      throw sqlState(error) === '23505' ? new AlreadyDecided() : error;
    }
  }

  complete(connection: Connection, executed: ExecutedOutcome): void {
    const id = executed.execution.plan_id;
    connection.defer('INSERT INTO plannable.execution VALUES ($1, $2)', [
      id,
      this.keyring.seal(`${id}/execution`, executed),
    ]);
  }

  /** Replaces the record of an execution that has committed. */
  async amend(executed: ExecutedOutcome): Promise<void> {
    const id = executed.execution.plan_id;
    await this.pool.query('UPDATE plannable.execution SET record = $2 WHERE plan_id = $1', [
      id,
      this.keyring.seal(`${id}/execution`, executed),
    ]);
  }

  /** The history is an aid, so failing to write it must not hide why the attempt failed. */
  async noteAttempt(id: string, attempt: Attempt): Promise<void> {
    await this.pool
      .use((connection) => {
        connection.defer(WITHOUT_FSYNC);
        return connection.query('INSERT INTO plannable.attempt (plan_id, record) VALUES ($1, $2)', [
          id,
          this.keyring.seal(`${id}/attempt`, attempt),
        ]);
      })
      .catch(() => undefined);
  }

  /** The latest attempts that did not commit, oldest first. */
  async attempts(id: string): Promise<Attempt[]> {
    const { rows } = await this.pool.query(
      'SELECT record FROM plannable.attempt WHERE plan_id = $1 ORDER BY position DESC LIMIT 100',
      [id],
    );
    return rows
      .toReversed()
      .flatMap(([sealed]) => (this.keyring.open(`${id}/attempt`, sealed!) as Attempt | undefined) ?? []);
  }

  /** Does nothing if the plan has an outcome already. Returns the status that it ends up with. */
  refuse(id: string, refused: RefusedOutcome): Promise<PlanOutcome['status']> {
    return this.pool.use((connection) => this.refuseOn(connection, id, refused));
  }

  async refuseOn(
    connection: Connection,
    id: string,
    { status, problem }: RefusedOutcome,
  ): Promise<PlanOutcome['status']> {
    connection.defer(
      'INSERT INTO plannable.outcome (plan_id, status, problem) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING',
      [id, status, this.keyring.seal(`${id}/problem`, problem)],
    );
    const { rows } = await connection.query('SELECT status FROM plannable.outcome WHERE plan_id = $1', [id]);
    return rows[0]![0] as PlanOutcome['status'];
  }
}
