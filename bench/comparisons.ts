import assert from 'node:assert/strict';
import type { Execution, Plan } from 'nestjs-plannable';
import { assertAgreement } from './agreement.js';
import type { BenchApp } from './app.js';
import type { DiffGroup } from './dry-run.js';
import { startInstance } from './instance.js';
import { type Side, timeInterleaved, type Timing } from './timing.js';
import type { Workload } from './workloads.js';

export interface Comparison {
  /** It needs several connections at once, which the embedded database does not have. */
  readonly concurrent: boolean;
  measure(app: BenchApp): Promise<Timing>;
}

/** From this many changed rows, the tables are vacuumed before each sample. */
const BULK = 1000;

/** In one concurrent sample, so that most of it passes with all the clients busy. */
const REQUESTS_PER_CLIENT = 10;

export function previewAgainstDryRun(workload: Workload, clients = 1): Comparison {
  return {
    concurrent: clients > 1,
    async measure(app) {
      const { client } = app;
      await app.load(workload);
      await assertAgreement(
        client,
        (await preview(app)).changes,
        await wholeDryRun(app),
        workload.changedRows,
      );

      const side =
        (send: () => Promise<unknown>): Side =>
        async () => {
          await tidy(app, workload);
          return clients === 1 ? send : () => fromClients(clients, send);
        };
      return timeInterleaved(
        side(() => preview(app)),
        side(() => client.send('POST', '/work/dry-run')),
      );
    },
  };
}

/** The workload must be one that can be committed again and again. */
export function executeAgainstDirect(workload: Workload): Comparison {
  return {
    concurrent: false,
    async measure(app) {
      const { client } = app;
      await app.load(workload);
      const expected = await wholeDryRun(app);
      await assertAgreement(
        client,
        (await execute(app, await preview(app))).changes,
        expected,
        workload.changedRows,
      );

      return timeInterleaved(
        async () => {
          await tidy(app, workload);
          const plan = await preview(app);
          return () => execute(app, plan);
        },
        async () => {
          await tidy(app, workload);
          return () => client.send('POST', '/work');
        },
      );
    },
  };
}

/** The time of a few real writes, one after another, while other clients keep asking what the same write would do. */
export function writesBesidePreviews(
  workload: Workload,
  clients: number,
  writer: 'same process' | 'other process',
): Comparison {
  return {
    concurrent: true,
    async measure(app) {
      await app.load(workload);
      const other = writer === 'other process' ? await startInstance(app, true) : undefined;
      let stop = (): Promise<unknown> => Promise.resolve();
      const side =
        (ask: () => Promise<unknown>): Side =>
        async () => {
          await stop();
          let asking = true;
          const askers = Array.from({ length: clients }, async () => {
            while (asking) await ask();
          });
          stop = () => {
            asking = false;
            return Promise.all(askers);
          };
          await ask();
          return () => fromClients(1, () => (other ?? app).client.send('POST', '/work'));
        };
      return timeInterleaved(
        side(() => preview(app)),
        side(() => app.client.send('POST', '/work/dry-run')),
      ).finally(() => Promise.all([stop(), other?.stop()]));
    },
  };
}

/** A blocked plan answers 200 too, and must not be timed as a preview. */
export async function preview({ client }: BenchApp, changedRows?: number): Promise<Plan> {
  const plan = await client.send<Plan>('POST', '/work/plan');
  assert.ok(plan.executable, plan.summary);
  if (changedRows)
    assert.equal(
      plan.changes.reduce((sum, { count }) => sum + count, 0),
      changedRows,
    );
  return plan;
}

export function execute({ client }: BenchApp, { links }: Plan): Promise<Execution> {
  return client.send('POST', links!.execute);
}

function wholeDryRun({ client }: BenchApp): Promise<DiffGroup[]> {
  return client.send('POST', '/work/dry-run?rows=all');
}

async function tidy(app: BenchApp, { changedRows }: Workload): Promise<void> {
  if (changedRows >= BULK) await app.vacuum();
}

function fromClients(clients: number, send: () => Promise<unknown>): Promise<unknown> {
  return Promise.all(
    Array.from({ length: clients }, async () => {
      for (let sent = 0; sent < REQUESTS_PER_CLIENT; sent++) await send();
    }),
  );
}
