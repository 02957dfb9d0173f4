import type { Adapter } from '../adapter.js';

export const QUEUE_ADAPTERS: readonly Adapter[] = [];
