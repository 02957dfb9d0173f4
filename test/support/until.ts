import { setTimeout as sleep } from 'node:timers/promises';

/** Waits for a state. The test's own time limit ends a wait for one that never comes. */
export async function until(reached: () => unknown) {
  while (!(await reached())) await sleep(10, undefined, { ref: false });
}
