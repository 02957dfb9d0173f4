import type { EffectCall } from '../../plan/capture.js';
import type { Json } from '../../plan/json.js';
import type { Row } from '../../plan/table.js';
import { WITHOUT_FSYNC, type ConnectionPool } from '../wire/connection-pool.js';
import type { Connection } from '../wire/connection.js';
import type { Parameter, Result } from '../wire/pipeline.js';
import { arrayOf } from '../wire/sql.js';
import {
  hasNoRouteIn,
  IS_ORDERED,
  routeOf,
  routesValue,
  storedTarget,
  type EffectRoute,
} from './effect-route.js';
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

export interface QueuedEffect extends EffectRoute {
  readonly planId: string;
  readonly position: number;
  readonly attempts: number;
}

/** An effect that this instance has leased. Each lease raises `attempts`, which locks out any earlier holder. */
export interface Lease extends QueuedEffect {
  /** Undefined if none of the app's secrets can open them. */
  readonly args: Json | undefined;
}

/** The first of a plan's effects of one route that are due, how many they are, and for how many milliseconds. */
export type WaitingEffects = QueuedEffect & Readonly<{ count: number; waited: number }>;

/** What came of a lease. An effect that is `untried` is due again at once, and the lease counts as no attempt. */
export type TryResult = Readonly<
  { lease: Lease } & (
    | { state: 'delivered' | 'skipped' | 'untried' }
    | { state: 'dead'; error: string }
    | { state: 'pending'; error: string; delay: number }
  )
>;

/** Up to `limit` effects beyond a position. With `isNew`, those that were never tried need not be due yet. */
export type UnorderedRange = Readonly<{ after: number; limit: number; isNew: boolean }>;

const LEASE = `due_at = now() + $1 * interval '1 ms', attempts = attempts + 1`;
const RETURNING_LEASE = 'RETURNING plan_id, position, attempts, type, target, args';
const STILL_LEASED = `plan_id = $2 AND position = $3 AND attempts = $4 AND state = 'pending'`;

/** Effects are due after a second at the earliest, so that the instance that committed can deliver them first. */
const ENQUEUE = `
  INSERT INTO plannable.outbox (plan_id, position, type, target, args, due_at)
  SELECT $1, n - 1, type, target, decode(args, 'base64'),
    CASE WHEN n - 1 = $5 OR NOT ${IS_ORDERED} THEN clock_timestamp() + interval '1 s' END
  FROM unnest($2::text[], $3::text[], $4::text[]) WITH ORDINALITY AS calls(type, target, args, n)`;

/** Raising `attempts` ends the lease of any delivery that is under way. */
const ENQUEUE_AGAIN = `${ENQUEUE}
  ON CONFLICT (plan_id, position) DO UPDATE
  SET state = 'pending', args = excluded.args, due_at = excluded.due_at, attempts = outbox.attempts + 1`;

const DUE_ROUTES = 'SELECT DISTINCT type, target FROM plannable.outbox WHERE due_at <= now()';

/** The latest come first, so that those which have long been stuck cannot hide them. */
const WAITING = `
  SELECT plan_id, min(position), max(attempts), type, target, count(*), extract(epoch FROM now() - min(due_at)) * 1000
  FROM plannable.outbox WHERE due_at <= now() - $1 * interval '1 ms'
  GROUP BY plan_id, type, target ORDER BY min(due_at) DESC LIMIT 1000`;

const LEASE_FIRST = `UPDATE plannable.outbox SET ${LEASE} WHERE plan_id = $2 AND position = $3 AND attempts = 0 ${RETURNING_LEASE}`;

const LEASE_ORDERED = `
  WITH due AS MATERIALIZED (
    SELECT plan_id, position FROM plannable.outbox WHERE due_at <= now() AND ${IS_ORDERED} AND ${hasNoRouteIn('$2')}
    ORDER BY due_at LIMIT $3 FOR UPDATE SKIP LOCKED)
  UPDATE plannable.outbox SET ${LEASE} WHERE (plan_id, position) IN (TABLE due) ${RETURNING_LEASE}`;

const PLANS_WITH_UNORDERED_DUE = `
  SELECT plan_id FROM plannable.outbox WHERE due_at <= now() AND NOT ${IS_ORDERED} AND ${hasNoRouteIn('$1')}
  GROUP BY plan_id ORDER BY min(due_at) LIMIT $2`;

/** A new plan is in no statistics, so the planner takes it for small, and would sort all its rows for every batch. */
const WALK_PRIMARY_KEY = `SELECT set_config('enable_sort', 'off', true)`;

const LEASE_UNORDERED = `
  UPDATE plannable.outbox SET ${LEASE} WHERE plan_id = $2 AND position = ANY (ARRAY(
    SELECT position FROM plannable.outbox
    WHERE plan_id = $2 AND position > $3 AND NOT ${IS_ORDERED} AND ${hasNoRouteIn('$4')}
      AND (due_at <= now() OR ($5 AND attempts = 0 AND state = 'pending'))
    ORDER BY position LIMIT $6 FOR UPDATE SKIP LOCKED))
  ${RETURNING_LEASE}`;

const FINISH_AND_LEASE_NEXT = `
  WITH finished AS (
    UPDATE plannable.outbox SET state = $5, due_at = NULL, last_error = $6, args = CASE WHEN $5 = 'dead' THEN args END
    WHERE ${STILL_LEASED} RETURNING position)
  UPDATE plannable.outbox SET ${LEASE}
  WHERE plan_id = $2 AND due_at IS NULL AND EXISTS (TABLE finished) AND position = (
    SELECT min(position) FROM plannable.outbox
    WHERE plan_id = $2 AND position > $3 AND state = 'pending' AND ${IS_ORDERED})
  ${RETURNING_LEASE}`;

/** `$3` holds a result for each position in `$2`. One with no `delay` is final, and takes away the due time. */
const RECORD = `
  UPDATE plannable.outbox o SET (state, attempts, due_at, last_error, args) = (
    SELECT CASE r.state WHEN 'untried' THEN 'pending' ELSE r.state END,
      o.attempts - (r.state = 'untried')::int,
      now() + r.delay * interval '1 ms',
      CASE r.state WHEN 'untried' THEN o.last_error ELSE decode(r.error, 'base64') END,
      CASE WHEN r.state NOT IN ('delivered', 'skipped') THEN o.args END
    FROM jsonb_to_record($3::jsonb -> o.position::text) AS r(state text, delay float8, error text))
  WHERE plan_id = $1 AND position = ANY ($2::int[]) AND state = 'pending'
    AND attempts = ($3::jsonb -> position::text ->> 'attempts')::int`;

const RENEW = `UPDATE plannable.outbox SET due_at = now() + $1 * interval '1 ms' WHERE ${STILL_LEASED}`;

/**
 * Effects waiting for delivery. Of a plan's ordered effects only the first pending one has a `due_at`, which keeps
 * them in order. Every pending unordered effect has one.
 */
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
    const columns = [calls.map(({ type }) => type), calls.map(storedTarget), args];
    const firstOrdered = String(calls.findIndex(({ ordered }) => ordered));
    connection.defer(again ? ENQUEUE_AGAIN : ENQUEUE, [planId, ...columns.map(arrayOf), firstOrdered]);
  }

  async hasCalls(connection: Connection, planId: string): Promise<boolean> {
    const select = 'SELECT position FROM plannable.outbox WHERE plan_id = $1 LIMIT 1';
    return (await connection.query(select, [planId])).rows.length > 0;
  }

  async dueRoutes(): Promise<EffectRoute[]> {
    return (await this.pool.query(DUE_ROUTES)).rows.map(([type, target]) => routeOf(type!, target!));
  }

  /** The effects that have been due for at least this many milliseconds, and are not leased. */
  async waitingFor(milliseconds: number): Promise<WaitingEffects[]> {
    const { rows } = await this.pool.query(WAITING, [String(milliseconds)]);
    return rows.map((row) => ({
      ...toQueuedEffect(row),
      count: Number(row[5]),
      waited: Math.round(Number(row[6])),
    }));
  }

  /** Leases the first ordered effect of a plan that has just been queued, although it is not due yet. */
  async leaseFirst(planId: string, position: number): Promise<Lease | undefined> {
    return (await this.#lease(LEASE_FIRST, planId, String(position)))[0];
  }

  leaseOrdered(except: readonly EffectRoute[], limit: number): Promise<Lease[]> {
    return this.#lease(LEASE_ORDERED, routesValue(except), String(limit));
  }

  /** Records a try at an ordered effect. If that was its last, leases the plan's next ordered one. */
  async recordOrdered(result: TryResult): Promise<Lease | undefined> {
    const { lease, state } = result;
    if (state !== 'pending' && state !== 'untried')
      return (
        await this.#lease(FINISH_AND_LEASE_NEXT, ...leaseValues(lease), state, this.#sealError(result))
      )[0];
    await this.pool.queryWithoutFsync(RECORD, this.#recordValues(lease.planId, [result]));
    return undefined;
  }

  async plansWithUnorderedDue(except: readonly EffectRoute[], limit: number): Promise<string[]> {
    const { rows } = await this.pool.query(PLANS_WITH_UNORDERED_DUE, [routesValue(except), String(limit)]);
    return rows.map(([planId]) => planId!);
  }

  /** Records tries at a plan's unordered effects and leases more of them, in one round trip. Lowest position first. */
  async exchangeUnordered(
    planId: string,
    results: readonly TryResult[],
    except: readonly EffectRoute[],
    { after, limit, isNew }: UnorderedRange,
  ): Promise<Lease[]> {
    const values = [this.leaseTime, planId, after, routesValue(except), isNew, limit].map(String);
    const leased = await this.pool.use((connection) => {
      connection.defer(WITHOUT_FSYNC);
      connection.defer(WALK_PRIMARY_KEY);
      if (results.length > 0) connection.defer(RECORD, this.#recordValues(planId, results));
      return connection.query(LEASE_UNORDERED, values);
    });
    return this.#toLeases(leased).toSorted((a, b) => a.position - b.position);
  }

  async renew(lease: Lease): Promise<void> {
    await this.#lease(RENEW, ...leaseValues(lease));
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
  async #lease(text: string, ...values: Parameter[]): Promise<Lease[]> {
    return this.#toLeases(await this.pool.queryWithoutFsync(text, [String(this.leaseTime), ...values]));
  }

  #toLeases({ rows }: Result): Lease[] {
    return rows.map((row) => {
      const effect = toQueuedEffect(row);
      return {
        ...effect,
        args: this.keyring.open<Json>(`${effect.planId}/effect.${effect.position}`, row[5]),
      };
    });
  }

  #recordValues(planId: string, results: readonly TryResult[]): string[] {
    const byPosition = results.map((result) => {
      const { lease, state } = result;
      const delay = result.state === 'pending' ? result.delay : state === 'untried' ? 0 : null;
      const error = this.#sealError(result)?.toString('base64');
      return [String(lease.position), { attempts: lease.attempts, state, delay, error }] as const;
    });
    return [
      planId,
      arrayOf(byPosition.map(([position]) => position)),
      JSON.stringify(Object.fromEntries(byPosition)),
    ];
  }

  #sealError(result: TryResult): Buffer | null {
    const { planId, position } = result.lease;
    return 'error' in result ? this.keyring.seal(`${planId}/error.${position}`, result.error) : null;
  }
}

function toQueuedEffect([planId, position, attempts, type, target]: Row): QueuedEffect {
  return {
    planId: planId!,
    position: Number(position),
    attempts: Number(attempts),
    ...routeOf(type!, target!),
  };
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
