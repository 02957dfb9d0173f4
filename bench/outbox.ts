import { setTimeout as sleep } from 'node:timers/promises';
import type { BenchApp } from './app.js';
import { execute, preview } from './comparisons.js';
import { WorkService } from './work.controller.js';
import { smallHandler } from './workloads.js';

/** No-op deliveries a second, from the first execute to the last delivery, while another plan waits for a retry. */
export async function deliveriesPerSecond(
  app: BenchApp,
  plans: number,
  effectsEach: number,
): Promise<number> {
  const work = app.nest.get(WorkService);
  const sending = (count: number, fails: boolean): void =>
    app.serve({
      ...smallHandler,
      handle: () => Promise.resolve(Array.from({ length: count }, () => work.send(fails))),
    });
  sending(1, true);
  await execute(app, await preview(app));

  sending(effectsEach, false);
  const ready = await Promise.all(Array.from({ length: plans }, () => preview(app)));
  work.delivered = 0;
  const start = performance.now();
  await Promise.all(ready.map((plan) => execute(app, plan)));
  while (work.delivered < plans * effectsEach) await sleep(5);
  return work.delivered / ((performance.now() - start) / 1000);
}
