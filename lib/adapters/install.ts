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

/** An app may load a package at any time, so the modules are read again before a run, at most this often. */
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
  let scannedAt: number | undefined;
  adapt(candidates.fromModules());
  adapt(candidates.fromProviders(findObjects().all));
  return async () => {
    guardNode();
    // By the first run, start-up hooks have made their clients and filled their fields.
    if (scannedAt === undefined) {
      const { all, shared, guarded, services } = findObjects();
      adapt(candidates.fromProviders(all));
      services.forEach(deferBatchingWriter);
      protectFields(guarded, new Set(all), new Set(shared));
    }
    if (performance.now() - (scannedAt ?? -Infinity) > RESCAN_INTERVAL) {
      adapt(candidates.fromModules());
      scannedAt = performance.now();
    }
    await holdCommitHooks();
  };
}

function adapt(candidates: Iterable<object>): void {
  for (const candidate of candidates)
    for (const adapter of ADAPTERS) if (adapter.recognizes(candidate)) adapter.install(candidate);
}
