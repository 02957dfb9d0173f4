import type { Server } from 'node:http';
import {
  Inject,
  Injectable,
  VersioningType,
  type OnApplicationBootstrap,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost, ModuleRef, ModulesContainer } from '@nestjs/core';
import { getDataSourceToken } from '@nestjs/typeorm';
import type { DataSource } from 'typeorm';
import { findConstants } from '../adapters/app-constants.js';
import { installAdapters } from '../adapters/install.js';
import { assertPostgres, poolSizeOf } from '../adapters/typeorm/data-source.js';
import { previewMiddleware } from '../http/endpoints/preview-middleware.js';
import { honourGuardHooks } from '../http/guard-hooks.js';
import type { HttpRuntime, HttpRuntimeHolder } from '../http/http-runtime.js';
import { hasLiteralRoute, watchSubApps } from '../http/platform-routes.js';
import { onHttpAdapter, useMiddleware } from '../http/platform-setup.js';
import { keepFieldErrors } from '../http/replay/field-errors.js';
import { Loopback } from '../http/replay/loopback.js';
import { ReplayGate } from '../http/replay/replay-gate.js';
import { ScopeInterceptor } from '../http/replay/scope-interceptor.js';
import { REQUEST_HEADERS } from '../http/replay/stored-request.js';
import { PlanRoutes, type Route } from '../http/routes.js';
import { restrictsDirectCalls } from '../lifecycle/direct-calls.js';
import type { Services } from '../lifecycle/services.js';
import { DEFAULT_RETENTION, Sweeper } from '../lifecycle/stored-plans/sweeper.js';
import { unwrapped } from '../plan/proxy-target.js';
import type { Constants } from '../plan/unknowns/provenance.js';
import { ArgumentCodec } from '../scope/arguments/argument-codec.js';
import { ClassRegistry } from '../scope/arguments/class-registry.js';
import { ConnectionQuota } from '../scope/request-connections.js';
import { createServices, withDefaults } from './create-services.js';
import { appObjects } from './discovery/app-objects.js';
import { componentsOf, type Component } from './discovery/components.js';
import { forbidDirectCalls } from './discovery/direct-methods.js';
import { resolveGuards } from './discovery/guards.js';
import { isServed, Operations } from './discovery/operations.js';
import { routeTable } from './discovery/route-table.js';
import { storagesOf } from './effects/call-context.js';
import { findEffectTargets } from './effects/effect-targets.js';
import { knownClasses, messageRecordClasses } from './effects/known-classes.js';
import { installProviderEffects, isMessageClient } from './effects/provider-effects.js';
import { OPTIONS, type AuthenticatedRequest, type PlannableModuleOptions } from './options.js';
import { PlanEvents } from './providers/plan-events.js';

export interface Started {
  readonly services: Services;
  readonly operations: Operations;
  readonly sweeper: Sweeper;
}

/** Starts the library's services with the Nest app, and stops them when it shuts down. */
@Injectable()
export class Runtime implements HttpRuntimeHolder, OnModuleInit, OnApplicationBootstrap, OnModuleDestroy {
  http: HttpRuntime | undefined;
  #starting: Promise<Started> | undefined;

  constructor(
    @Inject(OPTIONS) private readonly options: PlannableModuleOptions,
    @Inject(ApplicationConfig) private readonly config: ApplicationConfig,
    @Inject(HttpAdapterHost) private readonly host: HttpAdapterHost,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(PlanEvents) private readonly events: PlanEvents,
    @Inject(ModuleRef) private readonly moduleRef: ModuleRef,
    @Inject(ReplayGate) gate: ReplayGate,
  ) {
    // This interceptor and middleware must run before the app's own, which Nest adds after making the providers.
    config.getGlobalInterceptors().unshift(new ScopeInterceptor(this, config, gate));
    onHttpAdapter(host, (adapter) => {
      useMiddleware(adapter, previewMiddleware(this));
      watchSubApps(adapter.getInstance());
    });
  }

  /** Starts the library once. Another module's start-up hook may call it before `onModuleInit` here has run. */
  start(): Promise<Started> {
    return (this.#starting ??= this.#start());
  }

  async onModuleInit(): Promise<void> {
    await this.start();
  }

  async onApplicationBootstrap(): Promise<void> {
    const { services, sweeper } = await this.start();
    // Reading the app's code holds the event loop, so it is done before requests come.
    services.app.constants();
    services.outboxWorker.start();
    sweeper.start();
  }

  async onModuleDestroy(): Promise<void> {
    const started = await this.#starting?.catch(() => undefined);
    await Promise.all([started?.services.inFlight.close(), started?.sweeper.stop()]);
    await started?.services.outboxWorker.stop();
  }

  async #start(): Promise<Started> {
    const dataSource = this.#dataSource();
    assertPostgres(dataSource);
    const controllers = componentsOf(this.modules, 'controllers');
    const components = [...controllers, ...componentsOf(this.modules, 'providers')];
    const routes = routeTable(controllers, this.modules, this.config);
    const plansPath = routes
      .find(({ role, path }) => role === 'library' && path.includes('/:planId'))!
      .path.replace(/\/:planId.*/, '');

    installProviderEffects(this.modules, this.options.effects);
    const classes = new ClassRegistry([
      ...(this.options.classes ?? []),
      ...knownClasses(components, dataSource),
      ...(components.some(isMessageClient) ? await messageRecordClasses() : []),
    ]);
    const targets = findEffectTargets(components, new ArgumentCodec(classes));
    let constants: Constants | undefined;
    const found = {
      targets,
      constants: () => (constants ??= findConstants(appObjects(this.modules, this.config).all)),
      installAdapters: installAdapters(() => appObjects(this.modules, this.config, this.options.sharedState)),
    };
    const services = await createServices(this.options, dataSource, found, this.events, plansPath);
    const operations = new Operations(components, dataSource, this.options);
    for (const operation of operations.all) forbidDirectCalls(operation, services.policy);
    const sweeper = new Sweeper(services.database, withDefaults(DEFAULT_RETENTION, this.options.retention));
    const started = { services, operations, sweeper };
    if (this.host.httpAdapter) this.http = await this.#createHttpRuntime(started, routes, components);
    return started;
  }

  async #createHttpRuntime(
    { services, operations }: Started,
    routes: readonly Route[],
    components: readonly Component[],
  ): Promise<HttpRuntime> {
    const scoped = components.filter(({ singleton }) => !singleton);
    const storages = [...storagesOf(components).values()];
    const { caller, canApprove, canReserve, guards = [], replayHeaders = [] } = this.options;
    const versioning = this.config.getVersioning();
    const versionHeader = versioning?.type === VersioningType.HEADER ? [versioning.header] : [];
    const unapprovable = operations.all.find(
      (operation) => isServed(operation) && operation.options.approval && !canApprove,
    );
    if (unapprovable)
      throw new Error(
        `${unapprovable.handler} can need approval, and nobody could give it. Add canApprove: (request) => ... to PlannableModule's options.`,
      );
    const hasPublicRoutes = operations.all.some(({ options }) => options.anonymous);
    if (hasPublicRoutes) honourGuardHooks();
    keepFieldErrors();
    return {
      services,
      routes: new PlanRoutes(routes, (method, path) =>
        hasLiteralRoute(this.host.httpAdapter.getInstance(), method, path),
      ),
      connectionQuota: new ConnectionQuota(services.app.dataSource, poolSizeOf(services.app.dataSource)),
      loopback: new Loopback(this.host.httpAdapter.getHttpServer() as Server),
      storedHeaders: [...REQUEST_HEADERS, ...versionHeader, ...replayHeaders].map((name) =>
        name.toLowerCase(),
      ),
      callerOf: (request) => caller(request as AuthenticatedRequest),
      canApprove: (request, plan, proposer) =>
        canApprove?.(request as AuthenticatedRequest, plan, proposer) ?? false,
      canReserve: (request, lock) => canReserve?.(request as AuthenticatedRequest, lock) ?? false,
      restrictsDirectCalls: operations.all.some((operation) =>
        restrictsDirectCalls(services.policy, operation),
      ),
      hasPublicRoutes,
      operationAt: (context) => operations.at(context),
      stateOf: (request) => [
        ...scoped.map((component) => component.instanceFor(request)),
        ...storages.map((storage) => storage.getStore()),
      ],
      isEntity: ({ constructor }) => services.app.dataSource.hasMetadata(constructor),
      guardsFor: await resolveGuards(guards, this.modules, this.moduleRef),
    };
  }

  #dataSource(): DataSource {
    const name = this.options.dataSource;
    try {
      return unwrapped(this.moduleRef.get<DataSource>(getDataSourceToken(name), { strict: false }));
    } catch (cause) {
      throw new Error(
        `PlannableModule found no ${name ? `data source named "${name}"` : 'default data source'}. ` +
          'Import TypeOrmModule.forRoot(), and if it has a name, pass the same one as the dataSource option.',
        { cause },
      );
    }
  }
}
