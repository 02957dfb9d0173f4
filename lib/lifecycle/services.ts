import type { OutboxWorker } from '../outbox/outbox-worker.js';
import type { Capacity } from '../plan/capacity.js';
import type { Limits } from '../plan/limits.js';
import type { Database } from '../postgres/index.js';
import type { App } from '../scope/scope.js';
import type { EventBus } from './events.js';
import type { InFlightRequests } from './in-flight-requests.js';
import type { Policy } from './policy.js';

/** What one app gives the life cycle to work with. */
export interface Services {
  readonly app: App;
  readonly database: Database;
  readonly outboxWorker: OutboxWorker;
  readonly events: EventBus;
  readonly inFlight: InFlightRequests;
  readonly capacity: Capacity;
  /** The plans that this instance is executing, by id. */
  readonly executing: Map<string, Promise<unknown>>;
  readonly policy: Policy;
  readonly limits: Limits;
  /** Where the plan endpoints are mounted, such as `/api/plans`. */
  readonly plansPath: string;
}
