import type { IncomingHttpHeaders } from 'node:http';
import type { CanActivate, InjectionToken, Type } from '@nestjs/common';
import type { EntityManager } from 'typeorm';
import type { Visibility } from '../adapters/typeorm/table-views.js';
import type { CallerId } from '../lifecycle/caller.js';
import type { Policy } from '../lifecycle/policy.js';
import type { RetentionOptions } from '../lifecycle/stored-plans/sweeper.js';
import type { DeliveryOptions } from '../outbox/delivery-options.js';
import type { CapacityOptions } from '../plan/capacity.js';
import type { Limits } from '../plan/limits.js';
import type { Plan } from '../plan/plan.js';
import type { Quota } from '../plan/quota.js';
import type { TriggerDeclarations } from '../postgres/index.js';
import type { Class } from '../scope/arguments/class-registry.js';
import type { ProviderEffect } from './effects/provider-effects.js';

/** A request after the guards. Annotate the parameter of `caller` to use your own type instead. */
export interface AuthenticatedRequest {
  readonly headers: IncomingHttpHeaders;
  readonly user?: Readonly<{ id?: string | number; sub?: string | number }>;
}

/** Its `show`, `volatile` and `ignoreReads` hold for every operation, whose own lists add to them. */
export interface PlannableModuleOptions<Request = AuthenticatedRequest> extends Visibility {
  /** At least 32 characters. It encrypts what is stored. A list rotates keys, newest first. */
  readonly secret: string | readonly string[] | undefined;
  /** Who is asking. It must be unique across tenants: only the caller who made a plan can see or execute it. */
  readonly caller: (request: Request) => CallerId | null | undefined | Promise<CallerId | null | undefined>;
  /** Guards for the plan endpoints. Global guards apply as usual. */
  readonly guards?: readonly (Type<CanActivate> | CanActivate)[];
  /**
   * Who may approve a plan, and so also read and revoke it. `proposer` is the `caller` who made the plan, as a string,
   * and can never approve it. The function is called for the plans of every tenant.
   */
  readonly canApprove?: (request: Request, plan: Plan, proposer: string) => boolean | Promise<boolean>;
  /** Who may reserve a named lock in a decision, which holds up every other caller's plans on it. By default nobody. */
  readonly canReserve?: (request: Request, lock: string) => boolean | Promise<boolean>;
  /**
   * Runs first in a route's preview and in its execution. The role and settings that it gives the connection last for
   * the whole run. It may read, and must not write.
   */
  readonly prepare?: (manager: EntityManager, request: Request) => unknown;
  readonly policy?: Policy;
  /** Effects on providers of other packages. BullMQ queues and `ClientProxy.emit` need no listing. */
  readonly effects?: readonly ProviderEffect[];
  /**
   * Classes whose instances keep their methods in an effect's arguments. Entities and the declared types of an
   * effect's parameters need no listing.
   */
  readonly classes?: readonly Class[];
  /** What a trigger does that a preview cannot follow, by its name. One in PL/pgSQL seldom needs listing. */
  readonly triggers?: TriggerDeclarations;
  /**
   * Hosts that a handler may reach without an `@Effect`, such as telemetry: `host[:port]`, `*.domain[:port]` or a
   * socket path.
   */
  readonly allowHosts?: readonly string[];
  /** Files and folders that a handler may change without an `@Effect`, such as a log folder. A preview changes them too. */
  readonly allowPaths?: readonly string[];
  /** Providers whose fields a preview uses as they are, such as a hand-written lock. Of others it gets a private copy. */
  readonly sharedState?: readonly InjectionToken[];
  /** Headers that are part of the request, such as a tenant id, and so are stored and replayed. */
  readonly replayHeaders?: readonly string[];
  /** A prefix for the plan endpoints: `'agent'` gives `/agent/plans`. */
  readonly basePath?: string;
  /** The name of the TypeORM data source, if it is not the default one. */
  readonly dataSource?: string;
  readonly limits?: Partial<Limits>;
  readonly capacity?: Partial<CapacityOptions>;
  readonly quota?: Partial<Quota>;
  readonly delivery?: Partial<DeliveryOptions>;
  readonly retention?: Partial<RetentionOptions>;
}

export const OPTIONS = Symbol.for('nestjs-plannable.options');
