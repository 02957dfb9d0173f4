import type { WriteTrace } from '../../plan/capture.js';
import { Blocker, unsupported } from '../../plan/issue.js';
import type { Violation } from '../violations/violation.js';
import type { Parameter, Result } from '../wire/pipeline.js';
import type { Run } from './run.js';
import { done, type Session } from './session.js';
import type { ConnectionSettings, SettingValues } from './settings.js';
import { StatementQueue } from './statement-queue.js';

interface Transaction {
  readonly owner: object;
  readonly level: number;
  readonly rowsBefore: number;
  committed: boolean;
}

/** Where a statement comes from: its query runner, and the runner whose `transaction()` callback it is `within`. */
export interface Sender {
  readonly owner: object;
  readonly within: object | undefined;
  readonly settings: ConnectionSettings;
}

/** Lets several query runners, which each believe that they have a connection of their own, use one `Session`. */
export class SharedSession {
  readonly #queue = new StatementQueue();
  readonly #open: Transaction[] = [];
  /** Which runner wrote each stretch of the journal's rows. */
  readonly #writers: { owner: object; upTo: number }[] = [];
  #closed = false;

  constructor(private readonly session: Session) {}

  get run(): Run {
    return this.session.run;
  }

  get rowsWritten(): number {
    return this.session.rowsWritten;
  }

  get traces(): readonly WriteTrace[] {
    return this.session.traces;
  }

  get wantsSnapshot(): boolean {
    return this.session.wantsSnapshot;
  }

  get assignedSettings(): SettingValues {
    return this.session.settings.assigned;
  }

  get fatalError(): Error | undefined {
    return this.session.fatalError;
  }

  /** Why the database refused the data of the last statement, if it did. */
  get violation(): Violation | undefined {
    return this.session.violation;
  }

  /** Whether this is the session's fatal error or its violation. */
  hasRaised(error: unknown): boolean {
    return (
      error !== undefined &&
      (error === this.fatalError || (error === this.session.lastError && this.violation !== undefined))
    );
  }

  get inTransaction(): boolean {
    return this.#open.length > 0;
  }

  /** The rows written so far that no open transaction could still take back. */
  get committedRows(): number {
    return this.#open[0]?.rowsBefore ?? this.session.rowsWritten;
  }

  hasTransaction(owner: object): boolean {
    return this.#transactionOf(owner) !== undefined;
  }

  noteCallback(owner: object): void {
    this.#queue.noteCallback(owner);
  }

  query(sender: Sender, text: string, values: readonly Parameter[]): Promise<Result> {
    return this.#enqueue(sender, () =>
      this.#open.at(-1)?.owner === sender.owner || this.#hasLaterTransaction(sender.owner)
        ? this.session.query(text, values)
        : this.session.autocommit(text, values),
    );
  }

  /** Queues the library's own queries on the real connection, between the app's statements. */
  inspect<T>(owner: object, within: object | undefined, work: () => Promise<T>): Promise<T> {
    return this.#queue.enqueue(owner, within, () => (this.#closed ? rejectAsEnded() : work()));
  }

  begin(sender: Sender): Promise<Result> {
    return this.#enqueue(sender, () => {
      const level = this.session.begin();
      this.#open.push({ owner: sender.owner, level, rowsBefore: this.rowsWritten, committed: false });
      this.#queue.hold(sender.owner);
      return done('START');
    });
  }

  commit(sender: Sender): Promise<Result> {
    return this.#enqueue(sender, async () => {
      this.#transactionOf(sender.owner)!.committed = true;
      await this.#endCommitted();
      return done('COMMIT');
    });
  }

  rollback(sender: Sender): Promise<Result> {
    return this.#enqueue(sender, async () => {
      if (this.#hasLaterTransaction(sender.owner)) {
        const repair = 'End transactions in the reverse of the order that they began in.';
        throw this.run.findings.refuse(
          unsupported('Rolling back a transaction while a later one is open', repair),
        );
      }
      this.session.rollback(this.#pop().level);
      await this.#endCommitted();
      return done('ROLLBACK');
    });
  }

  /** Ends the session. Statements that are still queued are rejected. */
  close(): void {
    this.#closed = true;
    this.#queue.releaseAll();
    this.session.settings.restore();
  }

  /** A savepoint can be released only from the top, so a commit waits for the transactions begun after it. */
  async #endCommitted(): Promise<void> {
    while (this.#open.at(-1)?.committed) await this.session.commit(this.#pop().level);
  }

  #pop(): Transaction {
    if (!this.#closed) this.#queue.release();
    return this.#open.pop()!;
  }

  #transactionOf(owner: object): Transaction | undefined {
    return this.#open.findLast((transaction) => transaction.owner === owner && !transaction.committed);
  }

  #hasLaterTransaction(owner: object): boolean {
    return this.hasTransaction(owner) && this.#open.at(-1)!.owner !== owner;
  }

  #enqueue(sender: Sender, work: () => Promise<Result> | Result): Promise<Result> {
    return this.#queue.enqueue(sender.owner, sender.within, async () => {
      if (this.#closed) rejectAsEnded();
      this.session.sender = sender.settings;
      try {
        return await work();
      } finally {
        this.#checkWriters(sender.owner);
        if (this.#closed) rejectAsEnded();
      }
    });
  }

  /** Blocks the plan if one runner's rollback has undone another's writes, which real connections would have kept. */
  #checkWriters(owner: object): void {
    const rows = this.session.rowsWritten;
    while ((this.#writers.at(-1)?.upTo ?? 0) > rows) {
      if (this.#writers.pop()!.owner === owner) continue;
      const repair =
        "Make that write through the transaction's own manager, or after the transaction has ended.";
      this.run.findings.refuse(
        unsupported('A write made beside a transaction that then rolled back', repair),
      );
    }
    if (rows > (this.#writers.at(-1)?.upTo ?? 0)) this.#writers.push({ owner, upTo: rows });
  }
}

function rejectAsEnded(): never {
  throw new Blocker('run_ended', 'The run ended before this statement did.', 'Await it in the handler.');
}
