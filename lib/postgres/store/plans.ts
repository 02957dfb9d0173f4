import { paginate, reassemble, type StoredPage } from '../../plan/paging/pages.js';
import type { Approval, Plan } from '../../plan/plan.js';
import type { Row } from '../../plan/table.js';
import type { ConnectionPool } from '../wire/connection-pool.js';
import type { Connection } from '../wire/connection.js';
import { sqlState } from '../wire/errors.js';
import { arrayOf } from '../wire/sql.js';
import { fromStoredInputs, toStoredInputs, type ExecutionInputs } from './execution-inputs.js';
import type { Keyring } from './keyring.js';
import type { PlanOutcome } from './outcomes.js';

/** The part of a plan that its caller may see, and who that is. */
export interface PlanRecord {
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

const SELECT = `
  SELECT p.id, p.record, o.status, o.problem, e.record, a.record, a.position
  FROM plannable.plan p
  LEFT JOIN plannable.outcome o ON o.plan_id = p.id
  LEFT JOIN plannable.execution e ON e.plan_id = p.id
  LEFT JOIN plannable.approval a ON a.plan_id = p.id`;

const INSERT = `INSERT INTO plannable.plan (id, operation, expires_at, record, script, idempotency) VALUES ($1, $2, $3, $4, $5, $6)`;

/** A plan lost in a crash is only previewed again, and executing it flushes it first, so it need not wait for disk. */
export const WITHOUT_FSYNC = `SELECT set_config('synchronous_commit', 'off', true)`;

export class Plans {
  constructor(
    private readonly pool: ConnectionPool,
    private readonly keyring: Keyring,
  ) {}

  /** Returns false, and stores nothing, if another plan has the idempotency key. */
  async save(id: string, record: PlanRecord, inputs: ExecutionInputs, key?: string): Promise<boolean> {
    const { rest, pages } = paginate(inputs.capture, 'planned');
    const sealed = [
      this.keyring.seal(`${id}/record`, record),
      this.keyring.seal(`${id}/script`, toStoredInputs({ ...inputs, capture: rest })),
    ];
    const values = [
      id,
      record.plan.operation,
      record.plan.expires_at,
      ...sealed,
      key ? this.keyring.digest(key) : null,
    ];
    try {
      await this.pool.use((connection) => {
        connection.defer(WITHOUT_FSYNC);
        this.addPages(connection, id, pages);
        if (record.plan.approval.required)
          connection.defer('INSERT INTO plannable.approval (plan_id) VALUES ($1)', [id]);
        return connection.query(INSERT, values);
      });
      return true;
    } catch (error) {
      if (key && sqlState(error) === '23505') return false;
      throw error;
    }
  }

  addPages(connection: Connection, id: string, pages: ReadonlyMap<string, StoredPage>): void {
    for (const [name, page] of pages) {
      connection.defer('INSERT INTO plannable.page VALUES ($1, $2, $3)', [
        id,
        name,
        this.keyring.seal(`${id}/${name}`, page),
      ]);
    }
  }

  find(id: string): Promise<StoredPlan | undefined> {
    return this.#findWhere('p.id = $1', id);
  }

  findByKey(key: string): Promise<StoredPlan | undefined> {
    return this.#findWhere('p.idempotency = ANY ($1::text[])', arrayOf(this.keyring.digests(key)));
  }

  /** `last` is where to go on from, if there may be more. */
  async awaitingApproval(
    after: string,
    limit: number,
  ): Promise<{ found: StoredPlan[]; last: string | undefined }> {
    const { rows } = await this.pool.query(
      `${SELECT} WHERE a.record IS NULL AND a.position > $1 AND o.status IS NULL AND p.expires_at > now() ORDER BY a.position LIMIT $2`,
      [after, String(limit)],
    );
    return {
      found: rows.flatMap((row) => this.#toPlan(row) ?? []),
      last: rows[limit - 1]?.at(-1) ?? undefined,
    };
  }

  /** Returns false if it was approved already. */
  async approve(id: string, approval: Approval): Promise<boolean> {
    const sealed = this.keyring.seal(`${id}/approval`, approval);
    const { rowCount } = await this.pool.query(
      'UPDATE plannable.approval SET record = $2 WHERE plan_id = $1 AND record IS NULL',
      [id, sealed],
    );
    return rowCount === 1;
  }

  async #findWhere(condition: string, value: string): Promise<StoredPlan | undefined> {
    const [row] = (await this.pool.query(`${SELECT} WHERE ${condition}`, [value])).rows;
    return row && this.#toPlan(row);
  }

  /** Undefined if no present secret can open it. */
  #toPlan([id, sealed, status, problem, executed, approval]: Row): StoredPlan | undefined {
    const record = this.#open(id!, 'record', sealed) as PlanRecord | undefined;
    const details = executed
      ? this.#open(id!, 'execution', executed)
      : { problem: this.#open(id!, 'problem', problem) };
    const outcome = status ? ({ status, ...(details as object) } as PlanOutcome) : undefined;
    return (
      record && {
        ...record,
        id: id!,
        outcome,
        approval: this.#open(id!, 'approval', approval) as Approval | undefined,
      }
    );
  }

  /** Without `withPages`, the long groups of its capture are empty. */
  async inputs(id: string, { withPages }: { withPages: boolean }): Promise<ExecutionInputs | undefined> {
    const [{ rows }, pageRows] = await this.pool.use((connection) =>
      Promise.all([
        connection.query('SELECT script FROM plannable.plan WHERE id = $1', [id]),
        withPages
          ? connection.query(
              `SELECT name, contents FROM plannable.page WHERE plan_id = $1 AND name LIKE 'planned.%'`,
              [id],
            )
          : undefined,
      ]),
    );
    const inputs = fromStoredInputs(this.#open(id, 'script', rows[0]?.[0]));
    const pages = new Map(
      pageRows?.rows.map(([name, contents]) => [name!, this.#open(id, name!, contents) as StoredPage]),
    );
    return inputs && { ...inputs, capture: reassemble(inputs.capture, pages) };
  }

  async page(id: string, name: string): Promise<unknown> {
    const { rows } = await this.pool.query(
      'SELECT contents FROM plannable.page WHERE plan_id = $1 AND name = $2',
      [id, name],
    );
    return this.#open(id, name, rows[0]?.[0]);
  }

  /** Removes every trace of these plans, undelivered effects included. */
  async erase(ids: readonly string[]): Promise<void> {
    await this.pool.use(async (connection) => {
      for (const table of ['approval', 'attempt', 'intent', 'outbox', 'page', 'execution', 'outcome']) {
        connection.defer(`DELETE FROM plannable.${table} WHERE plan_id = ANY ($1::text[])`, [arrayOf(ids)]);
      }
      await connection.query('DELETE FROM plannable.plan WHERE id = ANY ($1::text[])', [arrayOf(ids)]);
    });
  }

  #open(id: string, part: string, sealed: string | null | undefined): unknown {
    return sealed ? this.keyring.open(`${id}/${part}`, sealed) : undefined;
  }
}
