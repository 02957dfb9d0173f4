import { hasSqlDetails, type TransactionStmt, type VariableSetStmt } from 'libpg-query';
import type { WriteTrace } from '../../plan/capture.js';
import { Blocker, unsupported } from '../../plan/issue.js';
import { paced } from '../../plan/pacing.js';
import { MAX_DESCRIBED_PARAMETERS } from '../catalog/describe.js';
import type { ReadLog } from '../reads/read-log.js';
import { noteQuery, noteWrite } from '../reads/value-origins.js';
import { isWrite, writeNode, writtenNames } from '../syntax/clauses.js';
import { notifyAsCall, parse, unsupportedKind, type Statement } from '../syntax/statement.js';
import { constantOf, unwrap, unwrapAll } from '../syntax/tree.js';
import { columnValuesOf } from '../violations/column-values.js';
import { Violation } from '../violations/violation.js';
import { databaseError, isTransient, isViolation, sqlState } from '../wire/errors.js';
import type { Parameter, Result } from '../wire/pipeline.js';
import { checkStatement } from './check-statement.js';
import type { Journal } from './journal.js';
import type { CheckedStatement, Run, StatementRunner, WriteResult } from './run.js';
import { Savepoints } from './savepoints.js';
import {
  changeMadeBy,
  changesMadeBy,
  ConnectionSettings,
  SettingsSwitch,
  type SettingValues,
} from './settings.js';

/**
 * What the app takes for its database connection during a run. Errors, transactions and savepoints mean what
 * they would on a real one. Calls must not overlap.
 */
export class Session {
  readonly traces: WriteTrace[] = [];
  /** The app asked for `REPEATABLE READ` or `SERIALIZABLE`. */
  wantsSnapshot = false;
  /** The error of the last statement, if it failed. */
  lastError: unknown;
  /** An error that the real transaction cannot go on from, even though the handler may catch it. */
  fatalError: Error | undefined;

  /** The app's connection that the next statement comes from. */
  sender = new ConnectionSettings();

  readonly settings: SettingsSwitch;
  /** The connection that each open transaction is on, by its level. */
  readonly #transactionSenders: ConnectionSettings[] = [];
  readonly #savepoints: Savepoints;
  #aborted = false;
  /** The query or write that is under way, or that `lastError` came from. */
  #lastCall: CheckedStatement | undefined;

  constructor(
    readonly run: Run,
    private readonly runner: StatementRunner,
    private readonly journal: Journal,
    private readonly reads?: ReadLog,
    baseSettings: SettingValues = {},
  ) {
    this.settings = new SettingsSwitch(run, baseSettings);
    this.#savepoints = new Savepoints(run.connection, () => {
      const undos = [runner.checkpoint(), journal.checkpoint(), this.settings.checkpoint(this.sender)];
      return () => undos.forEach((undo) => undo());
    });
  }

  /** Grows with every row that is written, and shrinks with a rollback. */
  get rowsWritten(): number {
    return this.journal.rows;
  }

  /** Why the database refused the data of the last statement, if it did. */
  get violation(): Violation | undefined {
    const [error, call] = [this.lastError, this.#lastCall];
    if (!isViolation(error)) return undefined;
    // An error that names its table is about a constraint, and not about converting a value.
    return new Violation(error, () => (call && !error.table ? columnValuesOf(this.run.catalog, call) : []));
  }

  /** Runs a statement in the open transaction. */
  query(text: string, values: readonly Parameter[] = []): Promise<Result> {
    return this.#notingErrors(() => this.#dispatch(text, values, true));
  }

  /** Runs a statement as a transaction of its own, whose failure harms nothing else. */
  async autocommit(text: string, values: readonly Parameter[] = []): Promise<Result> {
    const level = this.begin();
    const result = await this.#rollingBackOnError(level, () => this.#dispatch(text, values, false));
    await this.commit(level);
    return result;
  }

  /** Opens a transaction, and returns the level to pass to `commit` or `rollback`. */
  begin(): number {
    if (this.#aborted) {
      const repair = 'Roll that transaction back first.';
      throw this.run.findings.refuse(
        unsupported('A statement beside a failed transaction that is still open', repair),
      );
    }
    this.#transactionSenders[this.#savepoints.depth] = this.sender;
    return this.#savepoints.push();
  }

  /** As in PostgreSQL, committing a failed transaction rolls it back. */
  async commit(level: number): Promise<void> {
    if (this.#aborted) return this.rollback(level);
    if (level === 0) await this.#rollingBackOnError(level, () => this.runner.checkDeferred());
    if (level === 0) this.settings.endTransaction();
    this.#transactionSenders[level]!.local = {};
    this.#savepoints.release(level);
  }

  rollback(level: number): void {
    this.#savepoints.rollbackTo(level);
    this.#savepoints.release(level);
    this.#aborted = false;
  }

  #rollingBackOnError<T>(level: number, work: () => Promise<T>): Promise<T> {
    return this.#notingErrors(work).catch((error: unknown) => {
      this.rollback(level);
      throw error;
    });
  }

  async #notingErrors<T>(work: () => Promise<T>): Promise<T> {
    if (this.fatalError) throw this.fatalError;
    try {
      const result = await work().finally(() => this.#recordNested());
      this.lastError = this.#lastCall = undefined;
      return result;
    } catch (cause) {
      const state = sqlState(cause);
      const error =
        state === '25006'
          ? unsupported(
              'A function that writes, and whose body a preview cannot follow,',
              'Make the write in a statement of its own.',
            )
          : cause;
      if (error instanceof Blocker) this.run.findings.refuse(error);
      else if (isTransient(error) || state === undefined) this.fatalError = error as Error;
      if (state !== '25P02') this.lastError = error;
      this.#aborted = true;
      throw error;
    }
  }

  /** What triggers and functions read is part of what the plan depends on, even if their statement failed. */
  async #recordNested(): Promise<void> {
    const nested = this.runner.takeNested?.() ?? [];
    if (this.reads && nested.length > 0) await paced(this.reads.recordNested(nested, this.settings.current));
  }

  async #dispatch(text: string, values: readonly Parameter[], inTransaction: boolean): Promise<Result> {
    const statement = await this.#parse(text, values);
    const transaction = unwrap(statement.node, 'TransactionStmt');
    if (this.#aborted && transaction?.kind !== 'TRANS_STMT_ROLLBACK_TO') {
      const message = 'current transaction is aborted, commands ignored until end of transaction block';
      throw databaseError('25P02', message);
    }
    const call: CheckedStatement = { statement, values, parts: [statement] };
    if (!transaction) await this.settings.switchTo(this.sender);

    if (isWrite(statement))
      return this.#write({
        ...call,
        parts: await checkStatement(this.run, statement, ...writtenNames(statement)),
      });

    switch (statement.type) {
      case 'SelectStmt':
        return this.#read({ ...call, parts: await checkStatement(this.run, statement) });
      case 'NotifyStmt': {
        const query = notifyAsCall(statement);
        await this.#read({ statement: query, values: [], parts: await checkStatement(this.run, query) });
        return done('NOTIFY');
      }
      case 'TransactionStmt':
        return this.#savepoint(transaction!, inTransaction);
      case 'VariableSetStmt':
        return this.#set(statement, unwrap(statement.node, 'VariableSetStmt')!);
      case 'DiscardStmt':
        if (unwrap(statement.node, 'DiscardStmt')!.target === 'DISCARD_ALL')
          this.sender.reset({ keepRole: false });
        return done('DISCARD');
      case 'VariableShowStmt':
        return this.run.connection.query(statement.text);
      case 'ConstraintsSetStmt': {
        const { constraints, deferred = false } = unwrap(statement.node, 'ConstraintsSetStmt')!;
        const names = unwrapAll(constraints, 'RangeVar').map(({ relname }) => relname!);
        await this.runner.setConstraints(call, names, deferred);
        return done('SET');
      }
      case 'LockStmt':
        return this.#lock(call, inTransaction);
      default:
        throw unsupportedKind(statement);
    }
  }

  async #parse(text: string, values: readonly Parameter[]): Promise<Statement> {
    try {
      return parse(text);
    } catch (error) {
      if (error instanceof Blocker) throw error;
      // Either the server rejects it too, or it knows syntax that the parser does not.
      if (hasSqlDetails(error) && values.length <= MAX_DESCRIBED_PARAMETERS)
        await this.run.connection.query({ text, describeOnly: true });
      throw unsupported('A statement that the parser cannot read');
    }
  }

  async #read(call: CheckedStatement): Promise<Result> {
    this.#lastCall = call;
    const [settings, earlier] = [this.settings.current, this.journal.writes.length];
    const result = await this.settings.change(this.sender, changesMadeBy(this.run, call), () =>
      this.runner.read(call),
    );
    if (this.journal.writes.length > earlier) await this.#noteWrites(call, result, earlier);
    noteQuery(this.run.provenance, this.run.catalog, call, result);
    if (this.reads) await paced(this.reads.recordQuery(call, settings, result));
    return result;
  }

  async #write(call: CheckedStatement): Promise<Result> {
    this.#lastCall = call;
    const { statement, values } = call;
    const { relations, hidesWrite } = statement.references;
    const readsRows =
      relations.length > 0 || hidesWrite || writeNode(statement).onConflictClause !== undefined;
    const parameters = statement.type !== 'InsertStmt' || readsRows ? JSON.stringify(values) : '';
    const table = this.run.catalog.relation(writtenNames(statement)[0]!)?.table?.name ?? '';
    const trace = (outcome: WriteTrace['outcome']): void => {
      this.traces.push({ table, statement: statement.fingerprint, parameters, readsRows, outcome });
    };
    try {
      this.run.budget.spend('bytes', parameters.length);
      const earlier = this.journal.writes.length;
      const result = await this.runner.write(call);
      trace(result.rowCount!);
      await this.#noteWrites(call, result, earlier);
      return result;
    } catch (error) {
      if (/^(2[13]|44)/.test(sqlState(error) ?? '')) trace('refused');
      throw error;
    }
  }

  /** Notes where the values of a statement's writes are from. Those are the journal's, from `earlier` on. */
  async #noteWrites(call: CheckedStatement, result: WriteResult, earlier: number): Promise<void> {
    await this.#recordNested();
    const writes = this.journal.writes.slice(earlier);
    noteWrite(this.run.provenance, call, writes, result);
    if (this.reads) await paced(this.reads.recordWrite(call, this.settings.current, result, writes));
  }

  #savepoint({ kind, savepoint_name: name }: TransactionStmt, inTransaction: boolean): Result {
    if (name === undefined) {
      const repair = 'Use dataSource.transaction() or queryRunner.startTransaction().';
      throw unsupported('Starting or ending a transaction in raw SQL', repair);
    }
    if (!inTransaction) throw databaseError('25P01', 'savepoints can only be used in transaction blocks');
    if (kind === 'TRANS_STMT_SAVEPOINT') this.#savepoints.push(name);
    else if (kind === 'TRANS_STMT_RELEASE') this.#savepoints.release(this.#savepoints.levelOf(name));
    else this.#savepoints.rollbackTo(this.#savepoints.levelOf(name));
    this.#aborted = false;
    return done(kind === 'TRANS_STMT_ROLLBACK_TO' ? 'ROLLBACK' : kind!.slice('TRANS_STMT_'.length));
  }

  async #set({ text }: Statement, set: VariableSetStmt): Promise<Result> {
    if (set.kind === 'VAR_RESET_ALL') {
      this.sender.reset({ keepRole: true });
      return done('RESET');
    }
    if (set.name !== 'TRANSACTION')
      return this.settings.change(this.sender, [changeMadeBy(set)], () => this.run.connection.query(text));
    for (const { defname, arg } of unwrapAll(set.args, 'DefElem')) {
      if (defname !== 'transaction_isolation')
        throw unsupported('SET TRANSACTION, other than for its isolation level,');
      this.wantsSnapshot ||= !constantOf(arg, [])!.startsWith('read ');
    }
    return done('SET');
  }

  async #lock(call: CheckedStatement, inTransaction: boolean): Promise<Result> {
    if (!inTransaction) throw databaseError('25P01', 'LOCK TABLE can only be used in transaction blocks');
    const { catalog, writableTables } = this.run;
    await catalog.resolveStatement(call.statement);
    for (const { name } of call.statement.references.relations)
      writableTables.add(catalog.relation(name)?.oid ?? 0);
    await this.runner.lockTables(call);
    if (this.reads) await paced(this.reads.record(call, this.settings.current));
    return done('LOCK');
  }
}

export function done(command: string): Result {
  return { command, rowCount: null, fields: [], rows: [] };
}
