import { setTimeout as sleep } from 'node:timers/promises';
import { DataSource } from 'typeorm';
import type { Comparison } from './comparisons.js';
import { startInstance } from './instance.js';
import { stopwatch, timeInterleaved, type Meter, type Side } from './timing.js';
import { WIDE_TABLES, wideStatement } from './workloads.js';

const CALLERS = 4;

/** Milliseconds between requests to the plain route. They do not wait for each other, so a stall counts in full. */
const PROBE_INTERVAL = 5;

/** The 99th percentile of a plain route's latency, beside large previews and beside the same direct calls. */
export const latencyBesideLargePlans: Comparison = {
  concurrent: true,
  async measure(app) {
    await app.load(wideStatement);
    const instance = await startInstance(app, true, 'wideStatement');
    const probe = (): Promise<number> => stopwatch(() => instance.client.send('GET', '/work/account'));
    const meter: Meter = async (work) => {
      const [working, probes] = [work().then(() => true), [probe()]];
      while (!(await Promise.race([working, sleep(PROBE_INTERVAL, false)]))) probes.push(probe());
      const latencies = (await Promise.all(probes)).toSorted((a, b) => a - b);
      return latencies[Math.ceil(latencies.length * 0.99) - 1]!;
    };
    const side =
      (path: string): Side =>
      async () => {
        await app.nest.get(DataSource).query('VACUUM (ANALYZE, TRUNCATE false)');
        return () => Promise.all(Array.from({ length: CALLERS }, () => instance.client.send('POST', path)));
      };
    try {
      for (let sent = 0; sent < 2000; sent++) await probe();
      return await timeInterleaved(side('/work/plan'), side('/work'), { meter });
    } finally {
      await instance.stop();
      await app.nest.get(DataSource).query(`DROP TABLE ${WIDE_TABLES.join(', ')}`);
    }
  },
};
