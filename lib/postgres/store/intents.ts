import type { EffectCall } from '../../plan/capture.js';
import { problem } from '../../plan/problem.js';
import type { ConnectionPool } from '../wire/connection-pool.js';
import type { Keyring } from './keyring.js';
import type { Outbox } from './outbox.js';
import type { Outcomes } from './outcomes.js';

/** How to undo one inline call. */
export interface Compensation {
  readonly type: string;
  readonly target: string;
  readonly key: string;
  readonly made?: boolean;
  readonly result?: unknown;
}

const DECLARE = `
  INSERT INTO plannable.intent AS i (plan_id, due_at, compensations) VALUES ($1, now() + $2 * interval '1 ms', $3)
  ON CONFLICT (plan_id) DO UPDATE SET due_at = excluded.due_at, holders = i.holders + $4`;

const ABANDONED = problem(
  'plan_failed',
  'An execution called the outside world and did not commit, so those calls are being compensated.',
  'Preview the request again.',
);

/**
 * A record, committed before execution's transaction opens, that inline calls may be made. If the process
 * dies, it outlives it, and another instance compensates.
 */
export class Intents {
  constructor(
    private readonly pool: ConnectionPool,
    private readonly keyring: Keyring,
    private readonly outcomes: Outcomes,
    private readonly outbox: Outbox,
    /** How long after a sign of life an execution is taken for dead. */
    private readonly patience: number,
  ) {}

  /** A request joins once, and declares again to show that it is alive. */
  async declare(
    planId: string,
    compensations: readonly Compensation[],
    { joining }: { joining: boolean },
  ): Promise<void> {
    const sealed = this.keyring.seal(
      `${planId}/intent`,
      compensations.map(({ type, target, key }) => ({ type, target, key })),
    );
    await this.pool.query(DECLARE, [planId, String(this.patience), sealed, joining ? '1' : '0']);
  }

  /** For a request that made no call. The intent stays if another request, perhaps a dead one, holds it too. */
  async withdraw(planId: string): Promise<void> {
    await this.pool.use((connection) => {
      connection.defer('UPDATE plannable.intent SET holders = holders - 1 WHERE plan_id = $1', [planId]);
      return connection.query('DELETE FROM plannable.intent WHERE plan_id = $1 AND holders = 0', [planId]);
    });
  }

  async overdue(): Promise<string[]> {
    const { rows } = await this.pool.query(
      'SELECT plan_id FROM plannable.intent WHERE due_at <= now() ORDER BY due_at LIMIT 20',
    );
    return rows.map(([id]) => id!);
  }

  /**
   * Fails the plan and queues its compensations, last call first, unless it was executed. Claiming the outcome
   * waits for an execution that is under way, so nothing that commits is ever compensated. Returns whether it failed.
   */
  async resolve(
    planId: string,
    toCall: (compensation: Compensation) => EffectCall,
    known?: readonly Compensation[],
  ): Promise<boolean> {
    return this.pool.use(async (connection) => {
      connection.defer('BEGIN ISOLATION LEVEL READ COMMITTED');
      const [status, { rows }, queued] = await Promise.all([
        this.outcomes.refuseOn(connection, planId, { status: 'failed', problem: ABANDONED }),
        connection.query('DELETE FROM plannable.intent WHERE plan_id = $1 RETURNING holders, compensations', [
          planId,
        ]),
        this.outbox.hasCalls(connection, planId),
      ]);
      const [holders, sealed] = rows[0] ?? [];
      const stored = sealed
        ? (this.keyring.open(`${planId}/intent`, sealed) as Compensation[] | undefined)
        : [];
      if (!stored)
        throw new Error(`The intent of ${planId} was encrypted with a secret that this app does not have.`);
      // If another request queued them, they may have run before this one's calls landed, and so undone nothing.
      const late = known?.some(({ made }) => made) ? known : [];
      const due = queued ? late : (known?.filter(({ made }) => made || holders !== '1') ?? stored);
      if (status !== 'executed')
        this.outbox.enqueue(connection, planId, due.toReversed().map(toCall), { again: queued });
      await connection.query('COMMIT');
      return status !== 'executed';
    });
  }
}
