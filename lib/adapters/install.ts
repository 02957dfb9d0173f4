import type { Adapter } from './adapter.js';
import { guardNode } from './guard-node.js';
import { Candidates } from './packages/candidates.js';
import { QUEUE_ADAPTERS } from './queues/index.js';
import { holdCommitHooks } from './typeorm-transactional.js';

/** One for each package that a handler may touch. */
const ADAPTERS: readonly Adapter[] = [...QUEUE_ADAPTERS];

/** An app may load a package at any time, so the modules are read again before a run, at most this often. */
const RESCAN_INTERVAL = 5000;

/**
 * Installs the adapters that an app needs, and returns the function that keeps them up to date before each run.
 * Outside a scope each patch is one context lookup.
 */
export function installAdapters(providers: readonly object[]): () => Promise<void> {
  const candidates = new Candidates();
  let scannedAt: number | undefined;
  adapt(candidates.fromModules());
  adapt(candidates.fromProviders(providers));
  return async () => {
    guardNode();
    // Start-up hooks have made their clients by the first run.
    if (scannedAt === undefined) adapt(candidates.fromProviders(providers));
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
