import type { PlanError } from '../../plan/problem.js';
import { quotaExceeded, type Quota, type QuotaOwner } from '../../plan/quota.js';
import { WITHOUT_FSYNC, type ConnectionPool } from '../wire/connection-pool.js';
import type { Connection } from '../wire/connection.js';
import { sqlState } from '../wire/errors.js';
import { arrayOf } from '../wire/sql.js';
import type { Keyring } from './keyring.js';

export interface QuotaOptions extends Quota {
  /** The most milliseconds for which a plan that ends without executing is still stored. */
  readonly keptFor: number;
}

/** What one plan takes of its caller's quota. */
type Charge = Readonly<{ planId: string; countedAs: QuotaOwner; bytes: number; expiresAt: string }>;

const BEGIN = 'BEGIN ISOLATION LEVEL READ COMMITTED';
const NOT_NULL_VIOLATION = '23502';

/** Going through more open plans than this is slow, so a refusal is then repeated for a while with no query. */
const MANY_PLANS = 1000;
const REFUSAL_TIME = 1000;

/** If the plan does not fit, the charge gets no owner. That error stops the statements that are sent along with it. */
const CHARGE = `
  WITH counted AS (
    INSERT INTO plannable.usage AS u VALUES ($2, 1, $3)
    ON CONFLICT (owner) DO UPDATE SET plans = u.plans + 1, bytes = u.bytes + $3
    WHERE u.plans < $5 AND (u.bytes = 0 OR u.bytes + $3 <= $6::numeric) RETURNING owner)
  INSERT INTO plannable.charge (plan_id, owner, bytes, ends_at) VALUES ($1, (TABLE counted), $3, $4)`;

/** Reads only the open charges, of which a caller has at most `quota.plans`. OFFSET 0 keeps `outcome` from a scan. */
const CLOSE_ENDED = `
  WITH ended AS MATERIALIZED (
    SELECT c.plan_id, c.bytes, (o.status = 'executed') IS TRUE AS executed
    FROM plannable.charge c
    LEFT JOIN LATERAL (SELECT * FROM plannable.outcome WHERE plan_id = c.plan_id OFFSET 0) o ON true
    WHERE c.owner = $1 AND c.is_open AND (o.status IS NOT NULL OR c.ends_at <= now())),
  released AS (
    DELETE FROM plannable.charge WHERE plan_id = ANY (ARRAY(SELECT plan_id FROM ended WHERE executed))),
  closed AS (
    UPDATE plannable.charge c
    SET is_open = false,
      ends_at = coalesce((SELECT decided_at FROM plannable.outcome WHERE plan_id = c.plan_id), ends_at)
    WHERE plan_id = ANY (ARRAY(SELECT plan_id FROM ended WHERE NOT executed)))
  UPDATE plannable.usage
  SET plans = plans - (SELECT count(*) FROM ended),
    bytes = bytes - (SELECT coalesce(sum(bytes), 0) FROM ended WHERE executed)
  WHERE owner = $1 RETURNING plans, bytes`;

const FIRST_ENDS = `
  SELECT extract(epoch FROM (SELECT min(ends_at) FROM plannable.charge WHERE owner = $1 AND is_open) - now()),
    extract(epoch FROM (SELECT min(ends_at) FROM plannable.charge WHERE owner = $1 AND NOT is_open) - now())`;

const LOCK_OWNERS = `
  SELECT FROM plannable.usage WHERE owner IN (SELECT owner FROM plannable.charge WHERE plan_id = ANY ($1::text[]))
  ORDER BY owner FOR UPDATE`;

const RELEASE = `
  WITH released AS (DELETE FROM plannable.charge WHERE plan_id = ANY ($1::text[]) RETURNING *)
  UPDATE plannable.usage u SET plans = u.plans - freed.plans, bytes = u.bytes - freed.bytes
  FROM (SELECT owner, count(*) FILTER (WHERE is_open) AS plans, sum(bytes) AS bytes FROM released GROUP BY owner) freed
  WHERE u.owner = freed.owner`;

const LAPSED = `SELECT plan_id FROM plannable.charge WHERE ends_at < now() - $1 * interval '1 ms' LIMIT 5000`;

const DELETE_UNUSED = `
  DELETE FROM plannable.usage WHERE owner IN (SELECT owner FROM plannable.usage WHERE bytes = 0 FOR UPDATE SKIP LOCKED)`;

/** Gives back what these plans took, in the connection's READ COMMITTED transaction. */
export function releaseCharges(connection: Connection, planIds: readonly string[]): void {
  for (const statement of [LOCK_OWNERS, RELEASE]) connection.defer(statement, [arrayOf(planIds)]);
}

/**
 * Keeps each caller within its quota. A `usage` row is the sum of a caller's `charge` rows, and whoever changes those
 * locks it first.
 *
 * An execution touches neither table, since all of a caller's executions would then conflict. So the sum still includes
 * plans that have ended, and is corrected only when it seems to have reached the quota.
 */
export class Quotas {
  readonly #recentRefusals = new Map<string, PlanError>();

  constructor(
    private readonly pool: ConnectionPool,
    private readonly keyring: Keyring,
    private readonly options: QuotaOptions,
  ) {}

  /**
   * Charges for a plan and runs `store`, in one round trip. Throws `quota_exceeded`, with nothing stored, if the plan
   * does not fit. `store` may be called again, after a call whose statements did not run.
   */
  async spend(charge: Charge, store: (connection: Connection) => Promise<unknown>): Promise<void> {
    const { planId, countedAs, bytes, expiresAt } = charge;
    const owner = this.keyring.digest(JSON.stringify(['quota', countedAs]));
    const amounts = [this.options.plans, this.options.bytes].map(String);
    for (;;) {
      if (this.#recentRefusals.has(owner)) throw this.#recentRefusals.get(owner)!;
      try {
        await this.pool.use((connection) => {
          // The charge commits by itself, so that the caller's other previews do not wait while a large plan is stored.
          connection.defer(BEGIN);
          connection.defer(WITHOUT_FSYNC);
          connection.defer(CHARGE, [planId, owner, String(bytes), expiresAt, ...amounts]);
          connection.defer('COMMIT');
          return store(connection);
        });
        return;
      } catch (error) {
        if (!isOverQuota(error)) {
          // If this fails too, the charge lapses as that of an expired plan does.
          await this.#release([planId]).catch(() => {});
          throw error;
        }
      }
      await this.#assertRoom(owner, bytes);
    }
  }

  /** Releases one batch of the charges whose plans ended or expired more than `grace` milliseconds ago. */
  async releaseLapsed(grace: number): Promise<number> {
    const { rows } = await this.pool.query(LAPSED, [String(grace)]);
    if (rows.length > 0) await this.#release(rows.map(([id]) => id!));
    else await this.pool.query(DELETE_UNUSED);
    return rows.length;
  }

  async #release(planIds: readonly string[]): Promise<void> {
    await this.pool.use((connection) => {
      connection.defer(BEGIN);
      releaseCharges(connection, planIds);
      return connection.query('COMMIT');
    });
  }

  /** Corrects the owner's usage, and throws if a plan of this size still does not fit. */
  async #assertRoom(owner: string, size: number): Promise<void> {
    const [usage, ends] = await this.pool.use((connection) => {
      connection.defer(BEGIN);
      connection.defer(WITHOUT_FSYNC);
      connection.defer('SELECT FROM plannable.usage WHERE owner = $1 FOR UPDATE', [owner]);
      return Promise.all([
        connection.query(CLOSE_ENDED, [owner]),
        connection.query(FIRST_ENDS, [owner]),
        connection.query('COMMIT'),
      ]);
    });
    const { options } = this;
    const [plans = 0, bytes = 0] = usage.rows[0]?.map(Number) ?? [];
    const [open, closed] = ends.rows[0]!.map((seconds) => Number(seconds ?? Infinity)) as [number, number];
    const lacksBytes = bytes > 0 && bytes + size > options.bytes;
    if (!lacksBytes && plans < options.plans) return;
    const wait = lacksBytes ? Math.min(open, closed) + options.keptFor / 1000 : open;
    const refused = quotaExceeded(options, lacksBytes ? 'bytes' : 'plans', Math.max(1, Math.ceil(wait)));
    if (plans > MANY_PLANS) {
      this.#recentRefusals.set(owner, refused);
      setTimeout(() => this.#recentRefusals.delete(owner), REFUSAL_TIME).unref();
    }
    throw refused;
  }
}

function isOverQuota(error: unknown): boolean {
  return sqlState(error) === NOT_NULL_VIOLATION && (error as { column?: string }).column === 'owner';
}
