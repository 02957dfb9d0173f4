import { GCProfiler } from 'node:v8';
import { createDatabase } from '../test/support/database.js';
import { startApp, type BenchApp } from './app.js';
import { preview, type Comparison } from './comparisons.js';
import { timeInterleaved, type Meter, type Side } from './timing.js';
import { smallHandler, type Workload } from './workloads.js';

/** Megabytes allocated on the heap, which bounds the peak from above. */
export const allocation: Meter = async (work) => {
  const profiler = new GCProfiler();
  const before = process.memoryUsage().heapUsed;
  profiler.start();
  await work();
  const { statistics } = profiler.stop();
  const freed = statistics.reduce(
    (sum, gc) => sum + gc.beforeGC.heapStatistics.usedHeapSize - gc.afterGC.heapStatistics.usedHeapSize,
    0,
  );
  return (process.memoryUsage().heapUsed - before + freed) / 2 ** 20;
};

/** A preview of `rows` rows against one of a tenth as many, on the same tables. */
export function tenTimesTheRows(shape: (rows: number) => Workload, rows: number, meter?: Meter): Comparison {
  return {
    concurrent: false,
    async measure(app) {
      const [large, small] = [shape(rows), shape(rows / 10)];
      await app.load(large);
      const side =
        (workload: Workload): Side =>
        () => {
          app.serve(workload);
          return Promise.resolve(() => preview(app, workload.changedRows));
        };
      return timeInterleaved(side(large), side(small), {
        meter,
        warmUp: 0,
        measured: meter ? 0 : 2000,
        pairs: meter ? 1 : 3,
      });
    },
  };
}

/** The small handler in a second database, which these statements make larger, against the usual one. */
export function inLargerDatabase(...statements: string[]): Comparison {
  return {
    concurrent: true,
    async measure(app) {
      const database = await createDatabase();
      const larger = await startApp(database.options);
      try {
        await app.load(smallHandler);
        await larger.load({ ...smallHandler, seed: [...smallHandler.seed, ...statements] });
        const side =
          (served: BenchApp): Side =>
          () =>
            Promise.resolve(() => preview(served));
        return await timeInterleaved(side(larger), side(app));
      } finally {
        await larger.close();
        await database.close();
      }
    },
  };
}
