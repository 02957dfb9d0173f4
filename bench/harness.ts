import assert from 'node:assert/strict';
import fc from 'fast-check';
import { verifyOperation } from 'nestjs-plannable/testing';
import { DataSource } from 'typeorm';
import { ConnectionPool, type Acquire } from '../lib/postgres/wire/connection-pool.js';
import { Dumper } from '../lib/postgres/harness/dump.js';
import type { BenchApp } from './app.js';
import type { Comparison } from './comparisons.js';
import { Account } from './entities.js';
import { timeInterleaved } from './timing.js';
import { smallHandler, type Workload } from './workloads.js';

const CASES = { warmUp: 20, measured: 200 };

/** The small handler, on a test's fixture: 100 rows in each table. */
const fixture: Workload = {
  ...smallHandler,
  seed: [
    `account (name, balance) SELECT 'account ' || n, 0`,
    `item (batch, label, quantity) SELECT 0, 'item ' || n, 0`,
    `folder (batch, name) SELECT 0, 'folder ' || n`,
    `document (folder_id, title) SELECT n, 'document ' || n`,
    `comment (document_id, body) SELECT n, 'comment ' || n`,
  ].map((rows) => `INSERT INTO ${rows} FROM generate_series(1, 100) n`),
};

/** Both sides undo one run of the handler. The harness's side includes the dump that tells it what to undo. */
export const restoreAgainstRebuild: Comparison = {
  concurrent: false,
  async measure(app) {
    await app.load(fixture);
    const dataSource = app.nest.get(DataSource);
    const driver = dataSource.driver as unknown as { obtainMasterConnection: Acquire };
    const dumper = await Dumper.open(new ConnectionPool(() => driver.obtainMasterConnection()));
    const original = await dumper.dump();
    const undoing = (undo: () => Promise<unknown>) => async () => {
      assert.deepEqual(await dumper.dump(), original);
      await fixture.handle(dataSource.manager);
      return undo;
    };
    return timeInterleaved(
      undoing(async () => dumper.restore(original, await dumper.dump())),
      undoing(async () => {
        await dataSource.synchronize(true);
        for (const statement of fixture.seed) await dataSource.query(statement);
      }),
    );
  },
};

/** Every law but the one about another caller, since this app has a single caller. */
export async function casesPerSecond(app: BenchApp): Promise<number> {
  await app.load(fixture);
  const verify = (numRuns: number): Promise<unknown> =>
    verifyOperation({
      app: app.nest,
      state: fc.nat(1000),
      arrange: (manager, balance) => manager.update(Account, 1, { balance }),
      request: () => ({ method: 'POST', path: '/work' }),
      numRuns,
      seed: 1,
    });
  await verify(CASES.warmUp);
  const start = performance.now();
  await verify(CASES.measured);
  return CASES.measured / ((performance.now() - start) / 1000);
}
