import {
  ConfigurableModuleBuilder,
  Controller,
  Inject,
  Module,
  VERSION_NEUTRAL,
  type DynamicModule,
  type FactoryProvider,
  type ModuleMetadata,
  type NestModule,
  type Type,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { bindQueuedValues } from '../adapters/queues/rxjs.js';
import { DecisionsController as Decisions } from '../http/endpoints/decisions-controller.js';
import { PlansController as Plans } from '../http/endpoints/plans-controller.js';
import { HTTP_RUNTIME } from '../http/http-runtime.js';
import { interceptAtHandler } from '../http/replay/handler-interceptor.js';
import { ReplayGate } from '../http/replay/replay-gate.js';
import { otherCopiesOf } from '../plan/shared-class.js';
import { planGraphqlEndpoints } from './discovery/graphql-endpoints.js';
import { plannableHandlers } from './discovery/route-table.js';
import { OPTIONS, type AuthenticatedRequest, type PlannableModuleOptions } from './options.js';
import { DeadLetters } from './providers/dead-letters.js';
import { PlanContext } from './providers/plan-context.js';
import { PlanEvents } from './providers/plan-events.js';
import { Planner } from './providers/planner.js';
import { Runtime } from './runtime.js';
import { validateModuleOptions } from './validation.js';

/** Holds the base controllers, or a bundler would emit `class PlansController extends PlansController`. */
const BASES = { plans: Plans, decisions: Decisions };

const INJECTABLES = [PlanContext, Planner, PlanEvents, DeadLetters];

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<PlannableModuleOptions>()
    .setFactoryMethodName('createPlannableOptions')
    .build();

type Options<Request> = PlannableModuleOptions<Request> | Promise<PlannableModuleOptions<Request>>;

/** Give one of `useFactory`, `useClass` and `useExisting`. */
export interface PlannableModuleAsyncOptions<Request = AuthenticatedRequest> {
  readonly imports?: ModuleMetadata['imports'];
  readonly inject?: FactoryProvider['inject'];
  readonly useFactory?: (...dependencies: never[]) => Options<Request>;
  readonly useClass?: Type<{ createPlannableOptions(): Options<Request> }>;
  readonly useExisting?: Type<{ createPlannableOptions(): Options<Request> }>;
}

/** Import it once, in the root module. `PlanContext` and `Planner` can then be injected anywhere. */
@Module({})
export class PlannableModule implements NestModule {
  // The interceptors are added in the constructor because Nest reads a route's before any start-up hook runs.
  constructor(
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(Runtime) private readonly runtime: Runtime,
  ) {
    for (const { controllers } of modules.values()) {
      for (const { metatype } of controllers.values())
        plannableHandlers(metatype as Type).forEach(interceptAtHandler);
    }
  }

  /** Nest calls this when every provider has been made, and before any start-up hook. */
  configure(): void {
    planGraphqlEndpoints(this.modules, async () => {
      const { operations } = await this.runtime.start();
      return { operations: operations.all, routes: this.runtime.http!.routes };
    });
  }

  static forRoot<Request = AuthenticatedRequest>(options: PlannableModuleOptions<Request>): DynamicModule {
    return PlannableModule.forRootAsync({ useFactory: () => options });
  }

  static forRootAsync<Request = AuthenticatedRequest>(
    source: PlannableModuleAsyncOptions<Request>,
  ): DynamicModule {
    bindQueuedValues();
    const { imports, providers = [] } = ConfigurableModuleClass.registerAsync(source as never);
    // A controller's path is metadata on its class, so each registration needs classes of its own.
    const controllers = {
      plans: class PlansController extends BASES.plans {},
      decisions: class DecisionsController extends BASES.decisions {},
    };
    const mount = (basePath = ''): void => {
      for (const [path, controller] of Object.entries(controllers)) {
        Controller({ path: `${basePath.replace(/\/$/, '')}/${path}`, version: VERSION_NEUTRAL })(controller);
      }
    };
    mount();

    const applyOptions = (options: PlannableModuleOptions): PlannableModuleOptions => {
      validateModuleOptions(options);
      mount(options.basePath);
      return options;
    };
    const aliases = INJECTABLES.flatMap((type) =>
      otherCopiesOf(type).map((copy) => ({ provide: copy, useExisting: type })),
    );
    return {
      module: PlannableModule,
      global: true,
      imports,
      controllers: Object.values(controllers),
      providers: [
        ...providers,
        { provide: OPTIONS, useFactory: applyOptions, inject: [MODULE_OPTIONS_TOKEN] },
        Runtime,
        ReplayGate,
        { provide: HTTP_RUNTIME, useExisting: Runtime },
        ...INJECTABLES,
        ...aliases,
      ],
      exports: [...INJECTABLES, ...aliases],
    };
  }
}
