import { LessThanOrEqual, type EntityManager } from 'typeorm';
import { Account, Folder, Item } from './entities.js';

/** A handler and its data. Batch 1 is what it changes, and batch 0 is as many rows again that it leaves alone. */
export interface Workload {
  /** Statements that fill the empty tables. */
  readonly seed: readonly string[];
  /** Ordinary TypeORM code, the same on both sides of every comparison. */
  readonly handle: (manager: EntityManager) => Promise<unknown>;
  /** For the baseline: by table, the condition that picks the rows which the handler may change. */
  readonly reach: Readonly<Record<string, string>>;
  readonly changedRows: number;
}

function seedItems(rows: number): string {
  return `INSERT INTO item (batch, label, quantity)
          SELECT (n <= ${rows})::int, 'item ' || n, 0 FROM generate_series(1, ${2 * rows}) n`;
}

/** Reads a row, updates it and inserts another. */
export const smallHandler: Workload = {
  seed: [
    `INSERT INTO account (name, balance) SELECT 'account ' || n, 0 FROM generate_series(1, 1000) n`,
    `INSERT INTO item (batch, label, quantity) SELECT 0, 'item ' || n, 0 FROM generate_series(1, 1000) n`,
  ],
  async handle(manager) {
    const account = await manager.findOneByOrFail(Account, { id: 1 });
    await manager.update(Account, account.id, { balance: account.balance + 10 });
    await manager.insert(Item, { batch: 1, label: `deposit to ${account.name}`, quantity: 10 });
  },
  reach: { account: 'id = 1', item: 'batch = 1' },
  changedRows: 2,
};

export function oneStatement(rows: number): Workload {
  return {
    seed: [seedItems(rows)],
    handle: (manager) => manager.increment(Item, { batch: 1, id: LessThanOrEqual(rows) }, 'quantity', 1),
    reach: { item: 'batch = 1' },
    changedRows: rows,
  };
}

export function loopByKey(rows: number): Workload {
  return {
    seed: [seedItems(rows)],
    async handle(manager) {
      for (let id = 1; id <= rows; id++) await manager.update(Item, id, { quantity: id });
    },
    reach: { item: 'batch = 1' },
    changedRows: rows,
  };
}

export function saveEntities(rows: number): Workload {
  return {
    seed: [
      `INSERT INTO item (batch, label, quantity) SELECT 0, 'item ' || n, 0 FROM generate_series(1, ${rows}) n`,
    ],
    handle: (manager) =>
      manager.save(
        Array.from({ length: rows }, (_, n) =>
          manager.create(Item, { batch: 1, label: `new ${n}`, quantity: n }),
        ),
      ),
    reach: { item: 'batch = 1' },
    changedRows: rows,
  };
}

export function findThenInsert(rows: number): Workload {
  return {
    seed: smallHandler.seed,
    async handle(manager) {
      for (let n = 0; n < rows; n++) {
        const name = `new ${n}`;
        if (!(await manager.findOneBy(Account, { name })))
          await manager.insert(Account, { name, balance: 0 });
      }
    },
    reach: { account: 'id > 1000' },
    changedRows: rows,
  };
}

/** Deletes folders, and through them documents and comments. `rows` is a multiple of 200. */
export function cascade(rows: number): Workload {
  const folders = rows / 200;
  const documents = 9 * folders;
  const comments = rows - folders - documents;
  const inFolders = 'folder_id IN (SELECT id FROM folder WHERE batch = 1)';
  return {
    seed: [
      `INSERT INTO folder (batch, name) SELECT n % 2, 'folder ' || n FROM generate_series(1, ${2 * folders}) n`,
      `INSERT INTO document (folder_id, title)
       SELECT 1 + n / 9, 'document ' || n FROM generate_series(0, ${2 * documents - 1}) n`,
      `INSERT INTO comment (document_id, body)
       SELECT 1 + n / 190 * 9 + n % 9, 'comment ' || n FROM generate_series(0, ${2 * comments - 1}) n`,
    ],
    handle: (manager) => manager.delete(Folder, { batch: 1, id: LessThanOrEqual(2 * folders) }),
    reach: {
      folder: 'batch = 1',
      document: inFolders,
      comment: `document_id IN (SELECT id FROM document WHERE ${inFolders})`,
    },
    changedRows: rows,
  };
}

export const WIDE_TABLES = ['wide_a', 'wide_b', 'wide_c', 'wide_d'];
let wideCalls = 0;

/** One statement that updates 100,000 rows of 30 columns. Calls take turns among four tables, so that none waits. */
export const wideStatement: Workload = {
  seed: [
    ...smallHandler.seed,
    ...WIDE_TABLES.flatMap((table) => [
      `DROP TABLE IF EXISTS ${table}`,
      `CREATE TABLE ${table} AS
       SELECT n AS id, 0 AS quantity, ${Array.from({ length: 28 }, (_, at) => `'v' || (n + ${at}) AS c${at}`).join(', ')}
       FROM generate_series(1, 100000) n`,
      `ALTER TABLE ${table} ADD PRIMARY KEY (id)`,
    ]),
  ],
  handle: (manager) =>
    manager.query(`UPDATE ${WIDE_TABLES[wideCalls++ % WIDE_TABLES.length]} SET quantity = quantity + 1`),
  reach: {},
  changedRows: 100_000,
};
