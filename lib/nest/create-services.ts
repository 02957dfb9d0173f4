import type { DataSource } from 'typeorm';
import { openDatabase } from '../capture/data-source.js';
import type { EventBus } from '../capture/events.js';
import type { EffectTargets } from '../capture/targets.js';
import { installTypeormSeam } from '../capture/typeorm-seam.js';
import type { Services } from '../lifecycle/services.js';
import { DEFAULT_POLICY } from '../lifecycle/terms.js';
import { Traffic } from '../lifecycle/traffic.js';
import { Courier, DEFAULT_DELIVERY } from '../outbox/courier.js';
import { Intents } from '../outbox/intents.js';
import { Outbox } from '../outbox/outbox.js';
import { DEFAULT_LIMITS } from '../plan/limits.js';
import { CatalogCache } from '../postgres/catalog/catalog.js';
import { loadParser } from '../postgres/syntax/statement.js';
import { Decisions } from '../store/decisions.js';
import { Guesses } from '../store/guesses.js';
import { Keyring } from '../store/keyring.js';
import { migrate } from '../store/migrations.js';
import { Outcomes } from '../store/outcomes.js';
import { Plans } from '../store/plans.js';
import { Retention } from '../store/retention.js';
import { checkBuild } from './check-build.js';
import type { PlannableModuleOptions } from './options.js';

/** Prepares the database, and puts together what the life cycle works with. */
export async function createServices(
  options: PlannableModuleOptions,
  dataSource: DataSource,
  targets: EffectTargets,
  events: EventBus,
  plansPath: string,
): Promise<Services> {
  const { database, replica, serverVersion } = await openDatabase(dataSource);
  await checkBuild(dataSource);
  await Promise.all([migrate(database), loadParser()]);
  installTypeormSeam(dataSource);

  const keyring = new Keyring([options.secret!].flat());
  const delivery = withDefaults(DEFAULT_DELIVERY, options.delivery);
  const outbox = new Outbox(database, keyring, delivery.lease);
  const outcomes = new Outcomes(database, keyring);
  const intents = new Intents(database, keyring, outcomes, outbox, targets.codec, delivery.lease);
  return {
    intents,
    dataSource,
    database,
    replica,
    events,
    decisions: new Decisions(database, keyring),
    guesses: new Guesses(database, keyring),
    retention: new Retention(database, keyring),
    traffic: new Traffic(),
    prepare: options.prepare as Services['prepare'],
    policy: options.policy ?? DEFAULT_POLICY,
    keyring,
    outbox,
    targets,
    plansPath,
    catalog: new CatalogCache(serverVersion),
    plans: new Plans(database, keyring),
    outcomes,
    courier: new Courier(outbox, intents, targets, events, delivery),
    limits: withDefaults(DEFAULT_LIMITS, options.limits),
    allowHosts: options.allowHosts ?? [],
    triggers: options.triggers ?? {},
  };
}

export function withDefaults<Options extends object>(
  defaults: Options,
  given: Partial<Options> = {},
): Options {
  return {
    ...defaults,
    ...Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined)),
  };
}
