import type { DataSource } from 'typeorm';
import { connectionsOf, poolSizeOf } from '../adapters/typeorm/data-source.js';
import { interceptQueryRunners } from '../adapters/typeorm/query-runners.js';
import type { EventBus } from '../lifecycle/events.js';
import { InFlightRequests } from '../lifecycle/in-flight-requests.js';
import { DEFAULT_POLICY } from '../lifecycle/policy.js';
import type { Services } from '../lifecycle/services.js';
import { DEFAULT_RETENTION } from '../lifecycle/stored-plans/sweeper.js';
import { DEFAULT_DELIVERY } from '../outbox/delivery-options.js';
import { OutboxWorker } from '../outbox/outbox-worker.js';
import { Capacity, DEFAULT_CAPACITY } from '../plan/capacity.js';
import { DEFAULT_LIMITS } from '../plan/limits.js';
import { DEFAULT_QUOTA } from '../plan/quota.js';
import { Database } from '../postgres/index.js';
import type { App } from '../scope/scope.js';
import { checkBuild } from './check-build.js';
import type { PlannableModuleOptions } from './options.js';

/** Opens the plan store, and creates the services that preview and execute use. */
export async function createServices(
  options: PlannableModuleOptions,
  dataSource: DataSource,
  { targets, installAdapters, constants }: Pick<App, 'targets' | 'installAdapters' | 'constants'>,
  events: EventBus,
  plansPath: string,
): Promise<Services> {
  const { allowHosts = [], allowPaths = [], triggers = {} } = options;
  const limits = withDefaults(DEFAULT_LIMITS, options.limits);
  const delivery = withDefaults(DEFAULT_DELIVERY, options.delivery);
  const { deleteAfter, interval } = withDefaults(DEFAULT_RETENTION, options.retention);
  await checkBuild(dataSource);
  const secrets = [options.secret!].flat();
  const pools = connectionsOf(dataSource);
  const capacity = new Capacity(
    withDefaults(DEFAULT_CAPACITY, options.capacity),
    limits,
    poolSizeOf(dataSource),
  );
  const database = await Database.open({
    ...pools,
    secrets,
    limits,
    quota: { ...withDefaults(DEFAULT_QUOTA, options.quota), keptFor: deleteAfter + interval },
    triggers,
    lease: delivery.lease,
  });
  interceptQueryRunners(dataSource);
  return {
    app: {
      dataSource,
      targets,
      installAdapters,
      constants,
      allowHosts,
      allowPaths,
      triggers,
      prepare: options.prepare as App['prepare'],
    },
    database,
    outboxWorker: new OutboxWorker(database, targets, delivery, events),
    events,
    inFlight: new InFlightRequests(),
    capacity,
    executing: new Map(),
    policy: options.policy ?? DEFAULT_POLICY,
    limits,
    plansPath,
  };
}

export function withDefaults<Options extends object>(
  defaults: Options,
  given: Partial<Options> = {},
): Options {
  const defined = Object.entries(given).filter(([, value]) => value !== undefined);
  return { ...defaults, ...Object.fromEntries(defined) };
}
