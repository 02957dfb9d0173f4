import type { ClientBase } from 'pg';
import type { MemoryMeter } from '../../plan/capacity.js';
import { PlanError } from '../../plan/problem.js';
import { classified, QueryTimeout } from './errors.js';
import { Pipeline, type Parameter, type Result, type Sql } from './pipeline.js';

export type TypeParsers = Pick<ClientBase, 'getTypeParser'>;

/** A statement waiting to be sent. A deferred one has no callbacks. */
interface Queued {
  readonly sql: Sql;
  readonly resolve?: (result: Result) => void;
  readonly reject?: (error: Error) => void;
}

/** One database connection. Statements issued together, as in `Promise.all`, share a round trip. */
export class Connection {
  /** Is told of the rows that arrive, if this is a run's connection. */
  meter: MemoryMeter | undefined;
  /** Set once the driver has stopped waiting for an answer. Nothing more is sent, and the client must be discarded. */
  timedOut: QueryTimeout | undefined;
  #queue: Queued[] = [];
  #busy = false;
  #closed = false;

  constructor(readonly client: ClientBase) {}

  query(sql: Sql | string, values?: readonly Parameter[]): Promise<Result> {
    if (this.#closed) return Promise.reject(new Error('The connection has been returned to its pool.'));
    return new Promise((resolve, reject) => {
      this.#queue.push({ sql: typeof sql === 'string' ? { text: sql, values } : sql, resolve, reject });
      if (this.#busy) return;
      this.#busy = true;
      queueMicrotask(() => this.#flush());
    });
  }

  /** Queues a statement to be sent with the next query, in the same round trip. If it fails, that query fails. */
  defer(text: string, values?: readonly Parameter[]): void {
    this.#queue.push({ sql: { text, values, unread: true } });
  }

  /** Rolls back whatever is open, in whatever state it is. Deferred statements are dropped. */
  async rollback(): Promise<void> {
    for (const { reject } of this.#queue.splice(0)) reject?.(new Error('The transaction was rolled back.'));
    await this.query('ROLLBACK');
  }

  close(): void {
    this.#closed = true;
  }

  #flush(): void {
    this.#busy = this.#queue.some(({ resolve }) => resolve);
    if (!this.#busy) return;
    const batch = this.#queue.splice(0, this.#queue.findLastIndex(({ resolve }) => resolve) + 1);
    if (this.timedOut) {
      for (const { reject } of batch) reject?.(this.timedOut);
      return this.#flush();
    }
    const statements = batch.map(({ sql }) => sql);
    new Pipeline(statements, this.meter).send(this.client, (error, results) => {
      const failure = !error || error instanceof PlanError ? error : classified(error);
      if (failure instanceof QueryTimeout) this.timedOut = failure;
      batch.forEach(({ resolve, reject }, at) => (failure ? reject?.(failure) : resolve?.(results![at]!)));
      queueMicrotask(() => this.#flush());
    });
  }
}

/** Rows as the driver would give them to the app, through a client's own type parsers. */
export function toObjects({ fields, rows }: Result, types: TypeParsers): Record<string, unknown>[] {
  const parsers = fields.map((field) => types.getTypeParser(field.dataTypeID) as (text: string) => unknown);
  const blank = Object.fromEntries(fields.map(({ name }) => [name, null]));
  return rows.map((row) => {
    const object: Record<string, unknown> = { ...blank };
    for (let at = 0; at < fields.length; at++) {
      const cell = row[at] ?? null;
      object[fields[at]!.name] = cell === null ? null : parsers[at]!(cell);
    }
    return object;
  });
}
