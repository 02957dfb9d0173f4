import type { Adapter } from '../adapter.js';
import { bottleneck, bottleneckBatcher } from './bottleneck.js';
import { bullConnections } from './bull-connections.js';
import { bull } from './bull.js';
import { fastqModule, fastqQueue } from './fastq.js';
import { asyncLock, asyncMutex } from './locks.js';
import { pLimit, yoctoQueue } from './p-limit.js';
import { pQueue } from './p-queue.js';
import { sagas } from './sagas.js';

export const QUEUE_ADAPTERS: readonly Adapter[] = [
  yoctoQueue,
  pLimit,
  pQueue,
  bottleneck,
  bottleneckBatcher,
  asyncLock,
  asyncMutex,
  fastqModule,
  fastqQueue,
  sagas,
  bull,
  bullConnections,
];
