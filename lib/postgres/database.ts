import type { MemoryMeter } from '../plan/capacity.js';
import type { Capture } from '../plan/capture.js';
import { DeclaredChanges } from '../plan/declared-changes.js';
import { Findings } from '../plan/issue.js';
import { Budget, type Limits } from '../plan/limits.js';
import { hasPages } from '../plan/paging/pages.js';
import type { ViewOf } from '../plan/table.js';
import { Provenance } from '../plan/unknowns/provenance.js';
import { Catalog, CatalogCache } from './catalog/catalog.js';
import type { Run } from './session/run.js';
import type { TriggerDeclarations } from './session/triggers.js';
import { Decisions } from './store/decisions.js';
import { Guesses } from './store/guesses.js';
import { Intents } from './store/intents.js';
import { Keyring } from './store/keyring.js';
import { migrate } from './store/migrations.js';
import { Outbox } from './store/outbox.js';
import { Outcomes } from './store/outcomes.js';
import { Plans } from './store/plans.js';
import { Quotas, type QuotaOptions } from './store/quotas.js';
import { Retention } from './store/retention.js';
import { loadParser } from './syntax/statement.js';
import { ExecutionTransaction, type PlannedExecution } from './transactions/execution.js';
import { PreviewTransaction } from './transactions/preview.js';
import { tryReplica } from './transactions/replica.js';
import { ConnectionPool, type Acquire } from './wire/connection-pool.js';
import type { Connection } from './wire/connection.js';

const OLDEST_SERVER = 140_000;

export interface DatabaseOptions {
  readonly primary: Acquire;
  /** Where previews run, if the app has replicas. */
  readonly replica: Acquire | undefined;
  /** Newest first. They encrypt what is stored. */
  readonly secrets: readonly string[];
  readonly limits: Limits;
  readonly quota: QuotaOptions;
  readonly triggers: TriggerDeclarations;
  /** Milliseconds after which another instance may take over the effects of one that has gone silent. */
  readonly lease: number;
}

/** The operation that a transaction is for. */
type OperationView = Readonly<{ name: string; viewOf: ViewOf }>;

/** The app's database: it runs work as a preview or as an execution, and holds the library's stores. */
export class Database {
  readonly plans: Plans;
  readonly quotas: Quotas;
  readonly outcomes: Outcomes;
  readonly decisions: Decisions;
  readonly guesses: Guesses;
  readonly outbox: Outbox;
  readonly intents: Intents;
  readonly retention: Retention;
  /** A keyed digest, which is safe to show in place of the text. */
  readonly digest: (text: string) => string;
  readonly #replica: ConnectionPool | undefined;

  private constructor(
    readonly pool: ConnectionPool,
    private readonly catalogCache: CatalogCache,
    private readonly options: DatabaseOptions,
  ) {
    const keyring = new Keyring(options.secrets);
    this.#replica = options.replica && new ConnectionPool(options.replica);
    this.digest = keyring.digest;
    this.quotas = new Quotas(pool, keyring, options.quota);
    this.plans = new Plans(pool, keyring, this.quotas);
    this.outcomes = new Outcomes(pool, keyring);
    this.decisions = new Decisions(pool, keyring);
    this.guesses = new Guesses(pool, keyring);
    this.outbox = new Outbox(pool, keyring, options.lease);
    this.intents = new Intents(pool, keyring, this.outcomes, this.outbox, options.lease);
    this.retention = new Retention(pool, keyring);
  }

  /** Checks the server, and brings the library's own tables up to date. */
  static async open(options: DatabaseOptions): Promise<Database> {
    const pool = new ConnectionPool(options.primary);
    const version = Number((await pool.query('SHOW server_version_num')).rows[0]![0]);
    if (version < OLDEST_SERVER)
      throw new Error('nestjs-plannable needs PostgreSQL 14 or later. Upgrade the server.');
    await Promise.all([migrate(pool), loadParser()]);
    return new Database(pool, new CatalogCache(version), options);
  }

  /**
   * Runs work that can change nothing, on a replica if one is less than `maxLag` ms behind. The work must end its
   * transaction.
   */
  async preview<T>(
    operation: OperationView,
    maxLag: number,
    work: (transaction: PreviewTransaction) => Promise<T>,
    meter?: MemoryMeter,
  ): Promise<T> {
    const begin = (run: Run, lag: number): Promise<T> => {
      run.connection.meter = meter;
      const transaction = new PreviewTransaction(run, operation.viewOf, this.guesses, lag);
      return work(transaction).finally(() => transaction.forgetRows());
    };
    const onReplica =
      maxLag > 0 &&
      this.#replica &&
      (await tryReplica(this.#replica, this.pool, maxLag, (connection, lag) =>
        begin({ ...this.#newRun(connection, operation), primary: this.pool }, lag),
      ));
    if (onReplica) return onReplica.result;
    return this.pool.use((connection) => begin(this.#newRun(connection, operation), 0));
  }

  /** Runs work that carries out a plan. The work must commit, or throw to roll everything back. */
  execute<T>(
    operation: OperationView,
    planned: PlannedExecution,
    work: (transaction: ExecutionTransaction) => Promise<T>,
    meter: MemoryMeter,
  ): Promise<T> {
    return this.pool.use((connection) => {
      connection.meter = meter;
      const run = this.#newRun(connection, operation, planned.inputs.writableTables);
      const transaction = new ExecutionTransaction(run, operation.viewOf, this, planned);
      return work(transaction).finally(() => transaction.forgetRows());
    });
  }

  /**
   * Fills in a capture's long groups, for an execution. It claims the plan meanwhile, so it waits for any other
   * execution, and throws `AlreadyDecided` with nothing loaded if that one commits. The execution's own transaction does
   * not do this, since under SERIALIZABLE a read of the pages would conflict with every other plan's.
   */
  async loadPages(planId: string, capture: Capture, meter: MemoryMeter): Promise<Capture> {
    if (!hasPages(capture)) return capture;
    return this.pool.use(async (connection) => {
      connection.meter = meter;
      connection.defer('BEGIN ISOLATION LEVEL READ COMMITTED');
      const [, whole] = await Promise.all([
        this.outcomes.claim(connection, planId),
        this.plans.withPages(connection, planId, capture),
      ]);
      await connection.rollback();
      return whole;
    });
  }

  #newRun(connection: Connection, { name }: OperationView, writableTables: readonly number[] = []): Run {
    return {
      connection,
      catalog: new Catalog(connection, this.catalogCache, name),
      budget: new Budget(this.options.limits),
      findings: new Findings(),
      provenance: new Provenance(),
      triggers: this.options.triggers,
      declaredChanges: new DeclaredChanges(),
      writableTables: new Set(writableTables),
    };
  }
}
