import type { Comparison } from './comparisons.js';
import { startInstance, type Instance } from './instance.js';
import { timeInterleaved, type Side } from './timing.js';
import { smallHandler } from './workloads.js';

const REQUESTS = 20;

/** The same requests to two processes, one with the module installed and in use, and one without it. */
export function withAgainstWithout(method: 'GET' | 'POST', path: string): Comparison {
  const side =
    ({ client }: Instance): Side =>
    () =>
      Promise.resolve(async () => {
        for (let sent = 0; sent < REQUESTS; sent++) await client.send(method, path);
      });
  return {
    concurrent: true,
    async measure(app) {
      await app.load(smallHandler);
      const instances = [await startInstance(app, true), await startInstance(app, false)] as const;
      try {
        return await timeInterleaved(side(instances[0]), side(instances[1]), { warmUp: 5000 });
      } finally {
        await Promise.all(instances.map((instance) => instance.stop()));
      }
    },
  };
}
