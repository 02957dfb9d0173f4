import type { EffectCall } from '../../plan/capture.js';
import type { Json } from '../../plan/json.js';
import type { ConnectionPool } from '../wire/connection-pool.js';
import type { Connection } from '../wire/connection.js';
import type { Parameter } from '../wire/pipeline.js';
import { arrayOf } from '../wire/sql.js';
import type { Keyring } from './keyring.js';

export type DeliveryState = 'pending' | 'delivered' | 'skipped' | 'dead';

export interface DeadLetter {
  /** Also its idempotency key. */
  readonly id: string;
  readonly planId: string;
  readonly type: string;
  readonly attempts: number;
  /** The last error, which may quote the effect's arguments. */
  readonly error: string | undefined;
}

/** An effect that this instance has leased. Each lease raises `attempts`, which locks out any earlier holder. */
export interface Lease {
  readonly planId: string;
  readonly position: number;
  readonly attempts: number;
  readonly type: string;
  readonly target: string;
  /** Undefined if none of the app's secrets can open them. */
  readonly args: Json | undefined;
}

const LEASE = `due_at = now() + $1 * interval '1 ms', attempts = attempts + 1`;
const RETURNING_LEASE = 'RETURNING plan_id, position, attempts, type, target, args';
const STILL_LEASED = `plan_id = $2 AND position = $3 AND attempts = $4 AND state = 'pending'`;

/** The first effect is due after a second, so that the instance that committed can deliver it before any other does. */
const ENQUEUE = `
  INSERT INTO plannable.outbox (plan_id, position, type, target, args, due_at)
  SELECT $1, n - 1, type, target, decode(args, 'base64'), CASE WHEN n = 1 THEN clock_timestamp() + interval '1 s' END
  FROM unnest($2::text[], $3::text[], $4::text[]) WITH ORDINALITY AS calls(type, target, args, n)`;

/** Raising `attempts` ends the lease of any delivery that is under way. */
const ENQUEUE_AGAIN = `${ENQUEUE}
  ON CONFLICT (plan_id, position) DO UPDATE
  SET state = 'pending', args = excluded.args, due_at = excluded.due_at, attempts = outbox.attempts + 1`;

const LEASE_FIRST = `UPDATE plannable.outbox SET ${LEASE} WHERE plan_id = $2 AND position = 0 AND attempts = 0 ${RETURNING_LEASE}`;

const LEASE_DUE = `
  WITH due AS MATERIALIZED (
    SELECT plan_id, position FROM plannable.outbox WHERE due_at <= now() AND target = ANY ($2::text[])
    ORDER BY due_at LIMIT $3 FOR UPDATE SKIP LOCKED)
  UPDATE plannable.outbox SET ${LEASE} WHERE (plan_id, position) IN (TABLE due) ${RETURNING_LEASE}`;

const FINISH = `
  WITH finished AS (
    UPDATE plannable.outbox SET state = $5, due_at = NULL, last_error = $6, args = CASE WHEN $5 = 'dead' THEN args END
    WHERE ${STILL_LEASED} RETURNING position)
  UPDATE plannable.outbox SET ${LEASE}
  WHERE plan_id = $2 AND due_at IS NULL AND EXISTS (TABLE finished) AND position = (
    SELECT min(position) FROM plannable.outbox WHERE plan_id = $2 AND position > $3 AND state = 'pending')
  ${RETURNING_LEASE}`;

const POSTPONE = `UPDATE plannable.outbox SET due_at = now() + $1 * interval '1 ms', last_error = coalesce($5, last_error) WHERE ${STILL_LEASED}`;

/** Effects waiting for delivery. Only the first pending one of a plan has a `due_at`, which keeps them in order. */
export class Outbox {
  constructor(
    private readonly pool: ConnectionPool,
    private readonly keyring: Keyring,
    private readonly leaseTime: number,
  ) {}

  /** Queues a plan's calls. With `again`, they are queued already, and are delivered once more under the same keys. */
  enqueue(
    connection: Connection,
    planId: string,
    calls: readonly EffectCall[],
    { again = false } = {},
  ): void {
    if (calls.length === 0) return;
    const args = calls.map((call, position) =>
      this.keyring.seal(`${planId}/effect.${position}`, call.args).toString('base64'),
    );
    const columns = [calls.map(({ type }) => type), calls.map(({ target }) => target), args];
    connection.defer(again ? ENQUEUE_AGAIN : ENQUEUE, [planId, ...columns.map(arrayOf)]);
  }

  async hasCalls(connection: Connection, planId: string): Promise<boolean> {
    const select = 'SELECT position FROM plannable.outbox WHERE plan_id = $1 LIMIT 1';
    return (await connection.query(select, [planId])).rows.length > 0;
  }

  async leaseFirst(planId: string): Promise<Lease | undefined> {
    return (await this.#update(LEASE_FIRST, this.leaseTime, planId))[0];
  }

  /** Effects for providers that this app lacks are left to the apps that have them. */
  leaseDue(targets: Iterable<string>, limit: number): Promise<Lease[]> {
    return this.#update(LEASE_DUE, this.leaseTime, arrayOf(targets), String(limit));
  }

  /** Records how an effect ended, and leases the plan's next one. */
  async finish(lease: Lease, state: DeliveryState, error?: string): Promise<Lease | undefined> {
    const sealedError = this.#sealError(lease, error);
    return (await this.#update(FINISH, this.leaseTime, ...leaseValues(lease), state, sealedError))[0];
  }

  async postpone(lease: Lease, delay: number, error?: string): Promise<void> {
    await this.#update(POSTPONE, delay, ...leaseValues(lease), this.#sealError(lease, error));
  }

  async deadLetters(limit: number, after = '-0'): Promise<DeadLetter[]> {
    const { rows } = await this.pool.query(
      `SELECT plan_id, position, type, attempts, last_error FROM plannable.outbox
       WHERE state = 'dead' AND (plan_id, position) > ($1, $2) ORDER BY plan_id, position LIMIT $3`,
      [...parseIdempotencyKey(after), String(limit)],
    );
    return rows.map(([planId, position, type, attempts, error]) => ({
      id: idempotencyKeyOf({ planId: planId!, position: Number(position) }),
      planId: planId!,
      type: type!,
      attempts: Number(attempts),
      error: this.keyring.open<string>(`${planId}/error.${position}`, error),
    }));
  }

  async revive(id: string): Promise<boolean> {
    const { rowCount } = await this.pool.query(
      `UPDATE plannable.outbox SET state = 'pending', attempts = 0, due_at = now() WHERE plan_id = $1 AND position = $2 AND state = 'dead'`,
      parseIdempotencyKey(id),
    );
    return rowCount === 1;
  }

  /** The state of each of a plan's effects, by type and in order. */
  async states(planId: string): Promise<Map<string, DeliveryState[]>> {
    const { rows } = await this.pool.query(
      `SELECT type, string_agg(state, ',' ORDER BY position) FROM plannable.outbox WHERE plan_id = $1 GROUP BY type`,
      [planId],
    );
    return new Map(rows.map(([type, states]) => [type!, states!.split(',') as DeliveryState[]]));
  }

  /** Runs an update and returns the leases that it took. If a crash loses it, an effect is only delivered again. */
  async #update(text: string, delay: number, ...values: Parameter[]): Promise<Lease[]> {
    const { rows } = await this.pool.queryWithoutFsync(text, [String(delay), ...values]);
    return rows.map(([planId, position, attempts, type, target, args]) => ({
      planId: planId!,
      position: Number(position),
      attempts: Number(attempts),
      type: type!,
      target: target!,
      args: this.keyring.open<Json>(`${planId}/effect.${position}`, args),
    }));
  }

  #sealError({ planId, position }: Lease, error: string | undefined): Buffer | null {
    return error === undefined ? null : this.keyring.seal(`${planId}/error.${position}`, error);
  }
}

function leaseValues({ planId, position, attempts }: Lease): string[] {
  return [planId, String(position), String(attempts)];
}

export function idempotencyKeyOf({ planId, position }: Pick<Lease, 'planId' | 'position'>): string {
  return `${planId}-${position}`;
}

function parseIdempotencyKey(key: string): string[] {
  return /^(\w*)-(\d{1,9})$/.exec(key)?.slice(1) ?? ['', '0'];
}
