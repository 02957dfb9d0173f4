import type { Findings } from '../plan/issue.js';
import { unsupported } from '../postgres/errors.js';
import type { Parameter, Result } from '../postgres/pipeline.js';
import { done, type Session } from '../postgres/session.js';
import type { ConnectionSettings } from '../postgres/settings.js';
import { Turns } from './turns.js';

interface Transaction {
  readonly owner: object;
  readonly level: number;
  readonly rowsBefore: number;
  committed: boolean;
}

/** Who is sending: a query runner, and the one whose transaction callback it is called from. */
export interface Sender {
  readonly owner: object;
  readonly within: object | undefined;
  readonly settings: ConnectionSettings;
}

/** Lets query runners that each believe they have a connection use one session. */
export class SharedConnection {
  readonly #turns = new Turns();
  readonly #open: Transaction[] = [];
  /** Who wrote the journal's rows, up to each count. */
  readonly #writers: { owner: object; upTo: number }[] = [];
  #closed = false;

  constructor(
    private readonly session: Session,
    private readonly findings: Findings,
  ) {}

  get inTransaction(): boolean {
    return this.#open.length > 0;
  }

  /** The rows written so far that no open transaction could still take back. */
  get committedRows(): number {
    return this.#open[0]?.rowsBefore ?? this.session.rowsWritten;
  }

  has(owner: object): boolean {
    return this.#transactionOf(owner) !== undefined;
  }

  enclose(owner: object): void {
    this.#turns.enclose(owner);
  }

  query(sender: Sender, text: string, values: readonly Parameter[]): Promise<Result> {
    return this.#inTurn(sender, () =>
      this.#open.at(-1)?.owner === sender.owner || this.#isOvertaken(sender.owner)
        ? this.session.query(text, values)
        : this.session.autocommit(text, values),
    );
  }

  /** Gives the library a turn on the real connection, among the app's statements. */
  inspect<T>(owner: object, within: object | undefined, work: () => Promise<T>): Promise<T> {
    return this.#turns.take(owner, within, () => (this.#closed ? never() : work()));
  }

  begin(sender: Sender): Promise<Result> {
    return this.#inTurn(sender, () => {
      this.#open.push({
        owner: sender.owner,
        level: this.session.begin(),
        rowsBefore: this.session.rowsWritten,
        committed: false,
      });
      this.#turns.hold(sender.owner);
      return done('START');
    });
  }

  commit(sender: Sender): Promise<Result> {
    return this.#inTurn(sender, async () => {
      this.#transactionOf(sender.owner)!.committed = true;
      await this.#endCommitted();
      return done('COMMIT');
    });
  }

  rollback(sender: Sender): Promise<Result> {
    return this.#inTurn(sender, async () => {
      if (this.#isOvertaken(sender.owner)) {
        const repair = 'End transactions in the reverse of the order that they began in.';
        throw this.findings.refuse(
          unsupported('Rolling back a transaction while a later one is open', repair),
        );
      }
      this.session.rollback(this.#pop().level);
      await this.#endCommitted();
      return done('ROLLBACK');
    });
  }

  /** Work that is still waiting never runs. */
  close(): void {
    this.#closed = true;
  }

  /** A savepoint can be released only from the top, so a commit waits for the transactions begun after it. */
  async #endCommitted(): Promise<void> {
    while (this.#open.at(-1)?.committed) await this.session.commit(this.#pop().level);
  }

  #pop(): Transaction {
    this.#turns.release();
    return this.#open.pop()!;
  }

  #transactionOf(owner: object): Transaction | undefined {
    return this.#open.findLast((transaction) => transaction.owner === owner && !transaction.committed);
  }

  #isOvertaken(owner: object): boolean {
    return this.has(owner) && this.#open.at(-1)!.owner !== owner;
  }

  #inTurn(sender: Sender, work: () => Promise<Result> | Result): Promise<Result> {
    return this.#turns.take(sender.owner, sender.within, async () => {
      if (this.#closed) return never();
      this.session.sender = sender.settings;
      try {
        return await work();
      } finally {
        this.#account(sender.owner);
        if (this.#closed) await never();
      }
    });
  }

  /** On connections of their own, one runner's rollback could not undo another's writes. */
  #account(owner: object): void {
    const rows = this.session.rowsWritten;
    while ((this.#writers.at(-1)?.upTo ?? 0) > rows) {
      if (this.#writers.pop()!.owner === owner) continue;
      const repair =
        "Make that write through the transaction's own manager, or after the transaction has ended.";
      this.findings.refuse(unsupported('A write made beside a transaction that then rolled back', repair));
    }
    if (rows > (this.#writers.at(-1)?.upTo ?? 0)) this.#writers.push({ owner, upTo: rows });
  }
}

/** The answer to work that comes too late. A rejection that nobody awaits would end the process. */
export function never(): Promise<never> {
  return new Promise(() => {});
}
