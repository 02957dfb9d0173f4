import { OTHERS_WRITTEN_1, RELATION_STATUS_1 } from '../catalog/server-functions.js';
import type { ConnectionPool } from '../wire/connection-pool.js';
import type { Connection } from '../wire/connection.js';
import { sqlState } from '../wire/errors.js';

/** Each entry is one version's statements. A released entry is never edited. */
const MIGRATIONS: readonly (readonly string[])[] = [
  [
    `CREATE TABLE plannable.migration (
  version integer PRIMARY KEY,
  applied_at timestamptz NOT NULL DEFAULT now()
)`,
    `CREATE TABLE plannable.plan (
  id text PRIMARY KEY,
  operation text NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now(),
  expires_at timestamptz NOT NULL,
  record bytea NOT NULL,
  script bytea,
  idempotency text
)`,
    `CREATE UNIQUE INDEX plan_idempotency ON plannable.plan (idempotency) WHERE idempotency IS NOT NULL`,
    `CREATE INDEX plan_unswept ON plannable.plan (expires_at) WHERE script IS NOT NULL`,
    `CREATE TABLE plannable.page (
  plan_id text,
  name text,
  contents bytea NOT NULL,
  PRIMARY KEY (plan_id, name)
)`,
    // Executions only ever insert into these two. Reading or updating them would make unrelated SERIALIZABLE
    // transactions conflict, and so would a foreign key.
    `CREATE TABLE plannable.outcome (
  plan_id text PRIMARY KEY,
  status text NOT NULL,
  decided_at timestamptz NOT NULL DEFAULT now(),
  problem bytea
)`,
    `CREATE TABLE plannable.execution (
  plan_id text PRIMARY KEY,
  record bytea NOT NULL
)`,
    `CREATE TABLE plannable.outbox (
  plan_id text,
  position integer,
  type text NOT NULL,
  target text NOT NULL,
  args bytea,
  state text NOT NULL DEFAULT 'pending',
  attempts integer NOT NULL DEFAULT 0,
  due_at timestamptz,
  last_error bytea,
  PRIMARY KEY (plan_id, position)
)`,
    `CREATE INDEX outbox_due ON plannable.outbox (due_at) WHERE due_at IS NOT NULL`,
    `CREATE INDEX outbox_dead ON plannable.outbox (plan_id, position) WHERE state = 'dead'`,
    `CREATE TABLE plannable.intent (
  plan_id text PRIMARY KEY,
  holders integer NOT NULL DEFAULT 1,
  due_at timestamptz NOT NULL,
  compensations bytea NOT NULL
)`,
    `CREATE TABLE plannable.approval (
  plan_id text PRIMARY KEY,
  position bigint GENERATED ALWAYS AS IDENTITY,
  record bytea
)`,
    `CREATE INDEX approval_awaited ON plannable.approval (position) WHERE record IS NULL`,
    `CREATE TABLE plannable.attempt (
  plan_id text,
  position bigint GENERATED ALWAYS AS IDENTITY,
  record bytea NOT NULL,
  PRIMARY KEY (plan_id, position)
)`,
    `CREATE TABLE plannable.decision (
  id text PRIMARY KEY,
  expires_at timestamptz NOT NULL,
  record bytea NOT NULL,
  conflicts bytea
)`,
    `CREATE TABLE plannable.decision_read (
  decision_id text,
  position bigint GENERATED ALWAYS AS IDENTITY,
  inputs bytea NOT NULL,
  PRIMARY KEY (decision_id, position)
)`,
    `CREATE TABLE plannable.reservation (
  key bigint PRIMARY KEY,
  decision_id text NOT NULL,
  expires_at timestamptz NOT NULL
)`,
    // A handler may SET ROLE, and that role then calls these functions. It is given no table.
    `GRANT USAGE ON SCHEMA plannable TO PUBLIC`,
    RELATION_STATUS_1,
    OTHERS_WRITTEN_1,
    // Ciphertext does not compress, so the server is spared the attempt.
    `ALTER TABLE plannable.plan ALTER record SET STORAGE EXTERNAL, ALTER script SET STORAGE EXTERNAL`,
    `ALTER TABLE plannable.page ALTER contents SET STORAGE EXTERNAL`,
  ],
  [
    `CREATE TABLE plannable.guess (
  key text PRIMARY KEY,
  expiries bigint[] NOT NULL
)`,
  ],
  [
    `CREATE TABLE plannable.usage (
  owner text PRIMARY KEY,
  plans integer NOT NULL,
  bytes bigint NOT NULL
)`,
    `CREATE TABLE plannable.charge (
  plan_id text PRIMARY KEY,
  owner text NOT NULL,
  bytes bigint NOT NULL,
  is_open boolean NOT NULL DEFAULT true,
  ends_at timestamptz NOT NULL
)`,
    `CREATE INDEX charge_owner ON plannable.charge (owner, is_open, ends_at)`,
    `CREATE INDEX outcome_age ON plannable.outcome (status, decided_at)`,
  ],
];

const CREATE_SCHEMA = 'CREATE SCHEMA IF NOT EXISTS plannable';
const MIGRATION_LOCK = `SELECT pg_advisory_xact_lock(hashtextextended('plannable.migration', 0))`;
const INSTALLED = `
  SELECT count(DISTINCT n.oid), count(c.oid) FROM pg_namespace n
  LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'migration' WHERE n.nspname = 'plannable'`;

function statementsAfter(version: number): string[] {
  return MIGRATIONS.flatMap((statements, at) =>
    at < version ? [] : [...statements, `INSERT INTO plannable.migration (version) VALUES (${at + 1})`],
  );
}

/** The SQL that takes the `plannable` schema from a version (0 for none) to the newest, for your own migrations. */
export function migrationSql(fromVersion = 0): string {
  return [...(fromVersion === 0 ? [CREATE_SCHEMA] : []), ...statementsAfter(fromVersion)]
    .map((statement) => `${statement};\n`)
    .join('\n');
}

/** Updates the schema, one instance at a time. If it is up to date, no privilege to create anything is needed. */
export async function migrate(pool: ConnectionPool): Promise<void> {
  try {
    await pool.use(async (connection) => {
      connection.defer('BEGIN ISOLATION LEVEL READ COMMITTED');
      connection.defer(MIGRATION_LOCK);
      for (const statement of await missingStatements(connection)) connection.defer(statement);
      await connection.query('COMMIT');
    });
  } catch (cause) {
    if (sqlState(cause) !== '42501') throw cause;
    throw new Error(
      'nestjs-plannable may not create or use its schema, "plannable". Grant this role CREATE on the database, ' +
        'or run the SQL from migrationSql() as its owner and grant this role the use of those tables.',
      { cause },
    );
  }
}

async function missingStatements(connection: Connection): Promise<string[]> {
  const [schemas, tables] = (await connection.query(INSTALLED)).rows[0]!;
  if (tables === '0') return [...(schemas === '0' ? [CREATE_SCHEMA] : []), ...statementsAfter(0)];
  const { rows } = await connection.query('SELECT max(version) FROM plannable.migration');
  return statementsAfter(Number(rows[0]![0]));
}
