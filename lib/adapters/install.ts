import type { Adapter } from './adapter.js';
import { cache } from './cache.js';
import { guardNode } from './guard-node.js';
import { deferBatchingWriter } from './memory/batching-writers.js';
import { protectFields } from './memory/provider-fields.js';
import { Candidates } from './packages/candidates.js';
import { QUEUE_ADAPTERS } from './queues/index.js';
import { ioredis } from './redis/ioredis.js';
import { nodeRedis, nodeRedis4, nodeRedisPool, nodeRedisQueue } from './redis/node-redis.js';
import { socketIo } from './socket-io.js';
import { holdCommitHooks } from './typeorm-transactional.js';

/** One for each package that a handler may touch. */
const ADAPTERS: readonly Adapter[] = [
  cache,
  ioredis,
  nodeRedis,
  nodeRedis4,
  nodeRedisPool,
  nodeRedisQueue,
  socketIo,
  ...QUEUE_ADAPTERS,
];

/** An app may load a package or a lazy module at any time, so it is looked at again before a run, at most this often. */
const RESCAN_INTERVAL = 5000;

/** The long-lived objects in which an app keeps state. */
export interface AppObjects {
  /** Every one of them, the framework's too. */
  readonly all: readonly object[];
  /** Those that are listed in `sharedState`. */
  readonly shared: readonly object[];
  /** Those whose fields a preview must leave as they were. */
  readonly guarded: readonly object[];
  /** Those of `guarded` that are no controllers. */
  readonly services: readonly object[];
}

/**
 * Installs the adapters that an app needs, and returns the function that keeps them up to date before each run.
 * Outside a scope each patch is one context lookup.
 */
export function installAdapters(findObjects: () => AppObjects): () => Promise<void> {
  const candidates = new Candidates();
  const handled = new WeakSet<object>();
  let scannedAt = -Infinity;
  adapt(candidates.fromModules());
  adapt(candidates.fromProviders(findObjects().all));

  // Providers are left until a run needs them. By then, start-up hooks have made their clients and filled their fields.
  const scan = (): void => {
    const { all, shared, guarded, services } = findObjects();
    const isNew = (instance: object): boolean => !handled.has(instance);
    adapt(candidates.fromModules());
    adapt(candidates.fromProviders(all.filter(isNew)));
    services.filter(isNew).forEach(deferBatchingWriter);
    protectFields(guarded.filter(isNew), new Set(all), new Set(shared));
    for (const instance of all) handled.add(instance);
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
