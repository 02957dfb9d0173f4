import type { Capture } from '../../plan/capture.js';
import { paced } from '../../plan/pacing.js';
import { withoutPages } from '../../plan/paging/pages.js';
import type { Approval, Plan } from '../../plan/plan.js';
import type { QuotaOwner } from '../../plan/quota.js';
import type { Row } from '../../plan/table.js';
import { WITHOUT_FSYNC, type ConnectionPool } from '../wire/connection-pool.js';
import type { Connection } from '../wire/connection.js';
import { sqlState } from '../wire/errors.js';
import { arrayOf } from '../wire/sql.js';
import { fromStoredInputs, toStoredInputs, type ExecutionInputs } from './execution-inputs.js';
import type { Keyring } from './keyring.js';
import type { PlanOutcome } from './outcomes.js';
import { insertPages, readPages, sealPages } from './page-rows.js';
import type { Quotas } from './quotas.js';
import { deletePlans } from './retention.js';

/** The part of a plan that its caller may see, and who that is. */
interface PlanRecord {
  readonly plan: Plan;
  readonly caller: string;
  /** A digest of the request that does not change with the secret. */
  readonly fingerprint: string;
}

export interface StoredPlan extends PlanRecord {
  readonly id: string;
  readonly outcome: PlanOutcome | undefined;
  readonly approval: Approval | undefined;
}

/** `last` is the `after` with which to ask for the next plans, if there may be more. */
type PlanList = Readonly<{ found: StoredPlan[]; last: string | undefined }>;

const SELECT = `
  SELECT p.id, p.record, o.status, o.problem, e.record, a.record, a.position
  FROM plannable.plan p
  LEFT JOIN plannable.outcome o ON o.plan_id = p.id
  LEFT JOIN plannable.execution e ON e.plan_id = p.id
  LEFT JOIN plannable.approval a ON a.plan_id = p.id`;

const INSERT = `INSERT INTO plannable.plan (id, operation, expires_at, record, script, idempotency) VALUES ($1, $2, $3, $4, $5, $6)`;

export class Plans {
  constructor(
    private readonly pool: ConnectionPool,
    private readonly keyring: Keyring,
    private readonly quotas: Quotas,
  ) {}

  /** Returns false, and stores nothing, if another plan has the idempotency key. Throws if over the quota. */
  async save(
    id: string,
    record: PlanRecord,
    inputs: ExecutionInputs,
    countedAs: QuotaOwner,
    key?: string,
  ): Promise<boolean> {
    const rest = withoutPages(inputs.capture);
    const { operation, expires_at, approval } = record.plan;
    const sealedRecord = this.keyring.seal(`${id}/record`, record);
    const sealedInputs = this.keyring.seal(`${id}/script`, toStoredInputs({ ...inputs, capture: rest }));
    const keyDigest = key ? this.keyring.digest(key) : null;
    const pages = await paced(sealPages(this.keyring, id, inputs.capture, 'planned'));
    const bytes = pages.reduce(
      (sum, [, page]) => sum + page.length,
      sealedRecord.length + sealedInputs.length,
    );
    try {
      const charge = { planId: id, countedAs, bytes, expiresAt: expires_at! };
      await this.quotas.spend(charge, async (connection) => {
        const isPaged = pages.length > 0;
        if (isPaged) connection.defer('BEGIN');
        // A plan that a crash loses is only previewed again. Executing a plan flushes it to disk first.
        connection.defer(WITHOUT_FSYNC);
        await insertPages(connection, id, pages);
        if (approval.required) connection.defer('INSERT INTO plannable.approval (plan_id) VALUES ($1)', [id]);
        const values = [id, operation, expires_at, sealedRecord, sealedInputs, keyDigest];
        await Promise.all([connection.query(INSERT, values), isPaged && connection.query('COMMIT')]);
      });
      return true;
    } catch (error) {
      if (key && sqlState(error) === '23505') return false;
      throw error;
    }
  }

  /** Adds an execution's pages in its transaction. The last of them are sent with its next query. */
  async addPages(connection: Connection, id: string, capture: Capture): Promise<void> {
    await insertPages(connection, id, await paced(sealPages(this.keyring, id, capture, 'executed')));
  }

  find(id: string): Promise<StoredPlan | undefined> {
    return this.#findWhere('p.id = $1', id);
  }

  findByKey(key: string): Promise<StoredPlan | undefined> {
    return this.#findWhere('p.idempotency = ANY ($1::text[])', arrayOf(this.keyring.digests(key)));
  }

  async awaitingApproval(after: string, limit: number): Promise<PlanList> {
    const { rows } = await this.pool.query(
      `${SELECT} WHERE a.record IS NULL AND a.position > $1 AND o.status IS NULL AND p.expires_at > now() ORDER BY a.position LIMIT $2`,
      [after, String(limit)],
    );
    const found = rows.flatMap((row) => this.#toPlan(row) ?? []);
    return { found, last: rows[limit - 1]?.at(-1) ?? undefined };
  }

  /** Returns false if it was approved already. */
  async approve(id: string, approval: Approval): Promise<boolean> {
    const update = 'UPDATE plannable.approval SET record = $2 WHERE plan_id = $1 AND record IS NULL';
    return (await this.pool.query(update, this.keyring.sealPart(id, 'approval', approval))).rowCount === 1;
  }

  async #findWhere(condition: string, value: string): Promise<StoredPlan | undefined> {
    const [row] = (await this.pool.query(`${SELECT} WHERE ${condition}`, [value])).rows;
    return row && this.#toPlan(row);
  }

  /** Undefined if none of the app's secrets can open the plan. */
  #toPlan([id, sealedRecord, status, problem, executed, sealedApproval]: Row): StoredPlan | undefined {
    const record = this.keyring.open<PlanRecord>(`${id}/record`, sealedRecord);
    const details = executed
      ? this.keyring.open<object>(`${id}/execution`, executed)
      : { problem: this.keyring.open(`${id}/problem`, problem) };
    const outcome = status ? ({ status, ...details } as PlanOutcome) : undefined;
    const approval = record && this.keyring.open<Approval>(`${id}/approval`, sealedApproval);
    return record && { ...record, id: id!, outcome, approval };
  }

  /** Long lists of changes are stored apart, as pages. Without `withPages`, they are empty in the capture. */
  inputs(id: string, { withPages }: { withPages: boolean }): Promise<ExecutionInputs | undefined> {
    return this.pool.use(async (connection) => {
      const { rows } = await connection.query('SELECT script FROM plannable.plan WHERE id = $1', [id]);
      const inputs = fromStoredInputs(this.keyring.open(`${id}/script`, rows[0]?.[0]));
      return inputs && withPages
        ? { ...inputs, capture: await readPages(connection, this.keyring, id, inputs.capture) }
        : inputs;
    });
  }

  withPages(connection: Connection, id: string, capture: Capture): Promise<Capture> {
    return readPages(connection, this.keyring, id, capture);
  }

  async page(id: string, name: string): Promise<unknown> {
    const select = 'SELECT contents FROM plannable.page WHERE plan_id = $1 AND name = $2';
    return this.keyring.open(`${id}/${name}`, (await this.pool.query(select, [id, name])).rows[0]?.[0]);
  }

  /** Removes every trace of these plans, undelivered effects included. */
  async erase(ids: readonly string[]): Promise<void> {
    await this.pool.use((connection) => {
      connection.defer('BEGIN ISOLATION LEVEL READ COMMITTED');
      deletePlans(connection, ids);
      return connection.query('COMMIT');
    });
  }
}
