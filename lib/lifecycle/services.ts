import type { DataSource, EntityManager } from 'typeorm';
import type { EventBus } from '../capture/events.js';
import type { EffectTargets } from '../capture/targets.js';
import type { Courier } from '../outbox/courier.js';
import type { Intents } from '../outbox/intents.js';
import type { Outbox } from '../outbox/outbox.js';
import type { Limits } from '../plan/limits.js';
import type { CatalogCache } from '../postgres/catalog/catalog.js';
import type { Database } from '../postgres/database.js';
import type { TriggerDeclarations } from '../postgres/triggers.js';
import type { Decisions } from '../store/decisions.js';
import type { Guesses } from '../store/guesses.js';
import type { Keyring } from '../store/keyring.js';
import type { Outcomes } from '../store/outcomes.js';
import type { Plans } from '../store/plans.js';
import type { Retention } from '../store/retention.js';
import type { Policy } from './terms.js';
import type { Traffic } from './traffic.js';

/** What one app gives the life cycle to work with. */
export interface Services {
  readonly dataSource: DataSource;
  readonly database: Database;
  /** Where previews run, if the data source has replicas. */
  readonly replica: Database | undefined;
  readonly decisions: Decisions;
  readonly guesses: Guesses;
  readonly retention: Retention;
  readonly events: EventBus;
  readonly traffic: Traffic;
  readonly policy: Policy;
  readonly prepare: ((manager: EntityManager, request: object) => unknown) | undefined;
  readonly catalog: CatalogCache;
  readonly keyring: Keyring;
  readonly plans: Plans;
  readonly outcomes: Outcomes;
  readonly outbox: Outbox;
  readonly intents: Intents;
  readonly courier: Courier;
  readonly targets: EffectTargets;
  readonly limits: Limits;
  readonly allowHosts: readonly string[];
  readonly triggers: TriggerDeclarations;
  /** Where the plan endpoints are mounted, such as `/api/plans`. */
  readonly plansPath: string;
}
