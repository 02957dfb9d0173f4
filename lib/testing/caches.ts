import type { INestApplicationContext } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { providersOf } from '../nest/discovery/components.js';

/** cache-manager has `clear` from version 6 on, and `reset` before that. */
interface Cache {
  clear?(): unknown;
  reset?(): unknown;
}

/** Returns the function that empties every `CACHE_MANAGER` of an app. */
export function cacheClearer(app: INestApplicationContext): () => Promise<void> {
  const caches = providersOf(app.get(ModulesContainer), 'CACHE_MANAGER').flatMap(
    ({ singleton }): Cache | [] => singleton ?? [],
  );
  return async () => {
    for (const cache of caches) await (cache.clear ? cache.clear() : cache.reset?.());
  };
}
