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
import { ArgumentCodec } from '../capture/arguments/argument-codec.js';
import { ClassRegistry } from '../capture/arguments/class-registry.js';
import { assertPostgres, poolSizeOf } from '../capture/data-source.js';
import { ConnectionQuota } from '../capture/request-connections.js';
import { keepFieldErrors } from '../http/field-errors.js';
import type { Gateway, GatewayHolder } from '../http/gateway.js';
import { Loopback } from '../http/loopback.js';
import { hasLiteralRoute } from '../http/platform-routes.js';
import { previewMiddleware } from '../http/preview-middleware.js';
import { PlanRoutes, type Route } from '../http/routes.js';
import { ScopeInterceptor } from '../http/scope-interceptor.js';
import { REQUEST_HEADERS } from '../http/stored-request.js';
import { restrictsDirectCalls } from '../lifecycle/direct-calls.js';
import type { Services } from '../lifecycle/services.js';
import { DEFAULT_RETENTION, Sweeper } from '../lifecycle/sweeper.js';
import { storagesOf } from './call-context.js';
import { componentsOf, type Component } from './components.js';
import { createServices, withDefaults } from './create-services.js';
import { forbidDirectCalls } from './direct-methods.js';
import { findEffectTargets } from './effect-targets.js';
import { resolveGuards } from './guards.js';
import { knownClasses, messageRecordClasses } from './known-classes.js';
import { Operations } from './operations.js';
import { OPTIONS, type AuthenticatedRequest, type PlannableModuleOptions } from './options.js';
import { PlanEvents } from './plan-events.js';
import { installProviderEffects, isMessageClient } from './provider-effects.js';
import { routeTable } from './route-table.js';

export interface Started {
  readonly services: Services;
  readonly operations: Operations;
  readonly sweeper: Sweeper;
}

/** Joins the library to one app, from start-up to shutdown. */
@Injectable()
export class Runtime implements GatewayHolder, OnModuleInit, OnApplicationBootstrap, OnModuleDestroy {
  gateway: Gateway | undefined;
  #starting: Promise<Started> | undefined;

  constructor(
    @Inject(OPTIONS) private readonly options: PlannableModuleOptions,
    @Inject(ApplicationConfig) private readonly config: ApplicationConfig,
    @Inject(HttpAdapterHost) private readonly host: HttpAdapterHost,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(PlanEvents) private readonly events: PlanEvents,
    @Inject(ModuleRef) private readonly moduleRef: ModuleRef,
  ) {
    // Both must come before the app's own, which are added after its providers have been made.
    config.getGlobalInterceptors().unshift(new ScopeInterceptor(this, config));
    host.init$.subscribe(() => host.httpAdapter?.use(previewMiddleware(this)));
  }

  /** Another module's start-up hook may need this before its own has run. */
  start(): Promise<Started> {
    return (this.#starting ??= this.#start());
  }

  async onModuleInit(): Promise<void> {
    await this.start();
  }

  async onApplicationBootstrap(): Promise<void> {
    const { services, sweeper } = await this.start();
    services.courier.start();
    sweeper.start();
  }

  async onModuleDestroy(): Promise<void> {
    const started = await this.#starting?.catch(() => undefined);
    await Promise.all([started?.services.traffic.close(), started?.sweeper.stop()]);
    await started?.services.courier.stop();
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
    const services = await createServices(
      this.options,
      dataSource,
      findEffectTargets(components, new ArgumentCodec(classes)),
      this.events,
      plansPath,
    );
    const operations = new Operations(components, dataSource);
    for (const operation of operations.all) forbidDirectCalls(operation, services.policy);
    const started = {
      services,
      operations,
      sweeper: new Sweeper(services, withDefaults(DEFAULT_RETENTION, this.options.retention)),
    };
    if (this.host.httpAdapter) this.gateway = await this.#openGateway(started, routes, components);
    return started;
  }

  async #openGateway(
    { services, operations }: Started,
    routes: readonly Route[],
    components: readonly Component[],
  ): Promise<Gateway> {
    const scoped = components.filter(({ singleton }) => !singleton);
    const storages = [...storagesOf(components).values()];
    const { caller, canApprove, canReserve, guards = [], replayHeaders = [] } = this.options;
    const versioning = this.config.getVersioning();
    const versionHeader = versioning?.type === VersioningType.HEADER ? [versioning.header] : [];
    const stuck = operations.all.find(({ isRoute, options }) => isRoute && options.approval && !canApprove);
    if (stuck)
      throw new Error(
        `${stuck.handler} can need approval, and nobody could give it. Add canApprove: (request) => ... to PlannableModule's options.`,
      );
    keepFieldErrors();
    return {
      services,
      routes: new PlanRoutes(routes, (method, path) =>
        hasLiteralRoute(this.host.httpAdapter.getInstance(), method, path),
      ),
      connectionQuota: new ConnectionQuota(services.dataSource, poolSizeOf(services.dataSource)),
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
      operationAt: (context) => operations.at(context),
      stateOf: (request) => [
        ...scoped.map((component) => component.instanceFor(request)),
        ...storages.map((storage) => storage.getStore()),
      ],
      isEntity: ({ constructor }) => services.dataSource.hasMetadata(constructor),
      guardsFor: await resolveGuards(guards, this.modules, this.moduleRef),
    };
  }

  #dataSource(): DataSource {
    const name = this.options.dataSource;
    try {
      return this.moduleRef.get<DataSource>(getDataSourceToken(name), { strict: false });
    } catch (cause) {
      throw new Error(
        `PlannableModule found no ${name ? `data source named "${name}"` : 'default data source'}. ` +
          'Import TypeOrmModule.forRoot(), and if it has a name, pass the same one as the dataSource option.',
        { cause },
      );
    }
  }
}
