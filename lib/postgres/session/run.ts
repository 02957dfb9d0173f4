import type { DeclaredChanges } from '../../plan/declared-changes.js';
import type { Findings } from '../../plan/issue.js';
import type { Budget } from '../../plan/limits.js';
import type { Provenance } from '../../plan/unknowns/provenance.js';
import type { Catalog } from '../catalog/catalog.js';
import type { Table } from '../catalog/table.js';
import type { Statement } from '../syntax/statement.js';
import type { ConnectionPool } from '../wire/connection-pool.js';
import type { Connection } from '../wire/connection.js';
import type { Parameter, Result, Sql } from '../wire/pipeline.js';
import type { SettingValues } from './settings.js';
import type { TriggerDeclarations } from './triggers.js';

/** What the sessions, the predictor and the observer of one transaction share. */
export interface Run {
  readonly connection: Connection;
  /** Set if the connection is to a replica. */
  readonly primary?: ConnectionPool;
  readonly catalog: Catalog;
  readonly findings: Findings;
  readonly budget: Budget;
  readonly provenance: Provenance;
  readonly triggers: TriggerDeclarations;
  readonly declaredChanges: DeclaredChanges;
  /** The OIDs of the tables that the run's statements and their cascades may write. */
  readonly writableTables: Set<number>;
}

/** A statement that the app sent, with everything it names looked up and allowed. */
export interface CheckedStatement {
  readonly statement: Statement;
  readonly values: readonly Parameter[];
  /** The statement, and the queries of the views that it reads. */
  readonly parts: readonly Statement[];
  /** Set if it does part of the work of a larger statement, whose parameters and snapshot it shares. */
  readonly within?: Readonly<{ parameterTypes: readonly number[]; snapshot: number }>;
}

export interface ReadResult extends Result {
  /** The query saw rows that this run has changed, so execute cannot verify it before the handler runs. */
  readonly sawPending?: boolean;
  /** The fields that were computed from a provisional id. */
  readonly derived?: readonly number[];
}

/** The stored rows that a write or its cascade took, with a query that finds them again. */
export interface TakenRows {
  readonly sql: Sql;
  readonly table: Table;
  readonly result: Result;
  /** Fields with a row's physical location, which may change while its contents do not. */
  readonly incidentalFields: readonly number[];
}

export interface WriteResult extends Result {
  readonly takenRows?: readonly TakenRows[];
  /** What it copied from other rows, or `unchecked` if no query could give that again. */
  readonly copied?: Pick<TakenRows, 'sql' | 'result'> | 'unchecked' | undefined;
}

/** A statement of a trigger or a function, with the settings that the function had changed. */
export type NestedStatement = Readonly<
  { call: CheckedStatement; settings: SettingValues } & (
    { read: ReadResult } | { written: WriteResult } | { locks: true }
  )
>;

/** How statements are carried out: predicted in a preview, observed in an execution. */
export interface StatementRunner {
  /** Gives up the statements that triggers and functions have run since this was last called. */
  takeNested?(): NestedStatement[];
  read(call: CheckedStatement): Promise<ReadResult>;
  write(call: CheckedStatement): Promise<WriteResult>;
  lockTables(call: CheckedStatement): Promise<void>;
  /** `SET CONSTRAINTS`. No names means all. */
  setConstraints(call: CheckedStatement, names: readonly string[], deferred: boolean): Promise<void>;
  /** Checks deferred constraints and resets their modes, as `COMMIT` of one of the app's transactions would. */
  checkDeferred(): Promise<void>;
  /** Returns a function that takes the runner's state back to now, for a rollback to a savepoint. */
  checkpoint(): () => void;
}
