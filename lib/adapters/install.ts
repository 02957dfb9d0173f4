import type { Adapter } from './adapter.js';
import { cache } from './cache.js';
import { guardNode } from './guard-node.js';
import { loggers } from './loggers.js';
import { ProviderFields, type AppObjects } from './memory/provider-fields.js';
import { Candidates } from './packages/candidates.js';
import { pubSub } from './pub-sub.js';
import { QUEUE_ADAPTERS } from './queues/index.js';
import { ioredis } from './redis/ioredis.js';
import { nodeRedis, nodeRedis4, nodeRedisPool, nodeRedisQueue } from './redis/node-redis.js';
import { socketIo } from './socket-io.js';
import { holdCommitHooks } from './typeorm-transactional.js';

/** One for each package that a handler may touch. */
const ADAPTERS: readonly Adapter[] = [
  cache,
  ioredis,
  loggers,
  nodeRedis,
  nodeRedis4,
  nodeRedisPool,
  nodeRedisQueue,
  pubSub,
  socketIo,
  ...QUEUE_ADAPTERS,
];

/** An app may load a package or a lazy module at any time, so it is looked at again before a run, at most this often. */
const RESCAN_INTERVAL = 5000;

/**
 * Installs the adapters that an app needs, and returns the function that keeps them up to date before each run.
 * Outside a scope each patch is one context lookup.
 */
export function installAdapters(findObjects: () => AppObjects): () => Promise<void> {
  const candidates = new Candidates();
  const [fields, handled] = [new ProviderFields(), new WeakSet<object>()];
  let scannedAt = -Infinity;
  adapt(candidates.fromModules());
  adapt(candidates.fromProviders(findObjects().all));

  // Providers are left until a run needs them. By then, start-up hooks have made their clients and filled their fields.
  const scan = (): void => {
    const objects = findObjects();
    adapt(candidates.fromModules());
    adapt(candidates.fromProviders(objects.all.filter((instance) => !handled.has(instance))));
    fields.protectAll(objects);
    for (const instance of objects.all) handled.add(instance);
  };
  return async () => {
    guardNode();
    if (performance.now() - scannedAt > RESCAN_INTERVAL) {
      scan();
      scannedAt = performance.now();
    }
    await holdCommitHooks();
  };
}

function adapt(candidates: Iterable<object>): void {
  for (const candidate of candidates)
    for (const adapter of ADAPTERS) if (adapter.recognizes(candidate)) adapter.install(candidate);
}
