import type { EffectCall } from '../../plan/capture.js';
import { problem } from '../../plan/problem.js';
import type { ConnectionPool } from '../wire/connection-pool.js';
import type { Connection } from '../wire/connection.js';
import { sqlState } from '../wire/errors.js';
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

type ToCall = (compensation: Compensation) => EffectCall;

const DECLARE = `
  INSERT INTO plannable.intent AS i (plan_id, due_at, compensations) VALUES ($1, now() + $2 * interval '1 ms', $3)
  ON CONFLICT (plan_id) DO UPDATE SET due_at = excluded.due_at, holders = i.holders + $4`;

const OVERDUE = 'SELECT plan_id FROM plannable.intent WHERE due_at <= now() ORDER BY due_at LIMIT 20';
const RENEW = `UPDATE plannable.intent SET due_at = now() + $2 * interval '1 ms' WHERE plan_id = $1`;
const TAKE = 'DELETE FROM plannable.intent WHERE plan_id = $1 RETURNING holders, compensations';

const ABANDONED = problem(
  'plan_failed',
  'An execution called the outside world and did not commit, so those calls are being compensated.',
  'Preview the request again.',
);

/**
 * An intent records that an execution may make inline calls to the outside world. It is committed before the
 * execution's transaction opens, so that another instance can compensate for the calls if this process dies.
 */
export class Intents {
  constructor(
    private readonly pool: ConnectionPool,
    private readonly keyring: Keyring,
    private readonly outcomes: Outcomes,
    private readonly outbox: Outbox,
    /** Milliseconds after its last `declare` at which an execution is taken for dead. */
    private readonly leaseTime: number,
  ) {}

  /** Creates or renews a plan's intent. A request passes `joining` the first time, to count as one of its holders. */
  async declare(
    planId: string,
    compensations: readonly Compensation[],
    { joining }: { joining: boolean },
  ): Promise<void> {
    const calls = compensations.map(({ type, target, key }) => ({ type, target, key }));
    const sealed = this.keyring.seal(`${planId}/intent`, calls);
    await this.pool.query(DECLARE, [planId, String(this.leaseTime), sealed, joining ? '1' : '0']);
  }

  /** Drops the hold of a request that made no call. The intent stays while any other, even a dead one, holds it. */
  async withdraw(planId: string): Promise<void> {
    await this.pool.use((connection) => {
      connection.defer('UPDATE plannable.intent SET holders = holders - 1 WHERE plan_id = $1', [planId]);
      return connection.query('DELETE FROM plannable.intent WHERE plan_id = $1 AND holders = 0', [planId]);
    });
  }

  async overdue(): Promise<string[]> {
    return (await this.pool.query(OVERDUE)).rows.map(([id]) => id!);
  }

  /**
   * Fails the plan and queues its compensations, last call first, unless it was executed. Claiming the outcome
   * waits for an execution that is under way, so nothing that commits is ever compensated. Returns whether it failed.
   */
  resolve(planId: string, toCall: ToCall, known: readonly Compensation[]): Promise<boolean> {
    return this.pool.use((connection) => {
      connection.defer('BEGIN ISOLATION LEVEL READ COMMITTED');
      return this.#resolveOn(connection, planId, toCall, known);
    });
  }

  /**
   * As `resolve`, for an intent that is overdue, but without the wait. An execution that still holds the plan's
   * outcome is slow and not dead, so its intent is renewed.
   */
  async resolveAbandoned(planId: string, toCall: ToCall): Promise<boolean> {
    try {
      return await this.pool.use((connection) => {
        connection.defer('BEGIN ISOLATION LEVEL READ COMMITTED');
        connection.defer(`SET LOCAL lock_timeout = '10ms'`);
        return this.#resolveOn(connection, planId, toCall);
      });
    } catch (error) {
      if (sqlState(error) !== '55P03') throw error;
      await this.pool.queryWithoutFsync(RENEW, [planId, String(this.leaseTime)]);
      return false;
    }
  }

  async #resolveOn(
    connection: Connection,
    planId: string,
    toCall: ToCall,
    known?: readonly Compensation[],
  ): Promise<boolean> {
    const [status, { rows }, queued] = await Promise.all([
      this.outcomes.refuseOn(connection, planId, { status: 'failed', problem: ABANDONED }),
      connection.query(TAKE, [planId]),
      this.outbox.hasCalls(connection, planId),
    ]);
    const [holders, sealed] = rows[0] ?? [];
    const stored = sealed ? this.keyring.open<Compensation[]>(`${planId}/intent`, sealed) : [];
    if (!stored)
      throw new Error(`The intent of ${planId} was encrypted with a secret that this app does not have.`);
    // Compensations that another request has queued may have run before this request's calls landed, so they run
    // again.
    const repeated = known?.some(({ made }) => made) ? known : [];
    const due = queued ? repeated : (known?.filter(({ made }) => made || holders !== '1') ?? stored);
    if (status !== 'executed')
      this.outbox.enqueue(connection, planId, due.toReversed().map(toCall), { again: queued });
    await connection.query('COMMIT');
    return status !== 'executed';
  }
}
