import {
  Controller,
  Inject,
  Module,
  VERSION_NEUTRAL,
  type DynamicModule,
  type FactoryProvider,
  type ModuleMetadata,
  type Type,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { DecisionsController as Decisions } from '../http/decisions-controller.js';
import { GATEWAY_HOLDER } from '../http/gateway.js';
import { interceptAtHandler } from '../http/handler-interceptor.js';
import { PlansController as Plans } from '../http/plans-controller.js';
import { DeadLetters } from './dead-letters.js';
import { OPTIONS, type AuthenticatedRequest, type PlannableModuleOptions } from './options.js';
import { PlanContext } from './plan-context.js';
import { PlanEvents } from './plan-events.js';
import { Planner } from './planner.js';
import { plannableHandlers } from './route-table.js';
import { Runtime } from './runtime.js';
import { validateModuleOptions } from './validation.js';

/** A bundler would give a class and a base class of the same name one identifier. */
const BASES = { plans: Plans, decisions: Decisions };

export interface PlannableModuleAsyncOptions<Request = AuthenticatedRequest> {
  readonly imports?: ModuleMetadata['imports'];
  readonly inject?: FactoryProvider['inject'];
  readonly useFactory: (
    ...dependencies: never[]
  ) => PlannableModuleOptions<Request> | Promise<PlannableModuleOptions<Request>>;
}

/** Import it once, in the root module. `PlanContext` and `Planner` can then be injected anywhere. */
@Module({})
export class PlannableModule {
  // Nest reads a route's interceptors before any start-up hook runs.
  constructor(@Inject(ModulesContainer) modules: ModulesContainer) {
    for (const { controllers } of modules.values()) {
      for (const { metatype } of controllers.values())
        plannableHandlers(metatype as Type).forEach(interceptAtHandler);
    }
  }

  static forRoot<Request = AuthenticatedRequest>(options: PlannableModuleOptions<Request>): DynamicModule {
    return PlannableModule.forRootAsync({ useFactory: () => options });
  }

  static forRootAsync<Request = AuthenticatedRequest>({
    imports,
    inject,
    useFactory,
  }: PlannableModuleAsyncOptions<Request>): DynamicModule {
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

    const loadOptions = async (...dependencies: unknown[]): Promise<PlannableModuleOptions> => {
      const options = (await useFactory(...(dependencies as never[]))) as PlannableModuleOptions;
      validateModuleOptions(options);
      mount(options.basePath);
      return options;
    };
    return {
      module: PlannableModule,
      global: true,
      imports,
      controllers: Object.values(controllers),
      providers: [
        { provide: OPTIONS, useFactory: loadOptions, inject },
        Runtime,
        { provide: GATEWAY_HOLDER, useExisting: Runtime },
        PlanContext,
        Planner,
        PlanEvents,
        DeadLetters,
      ],
      exports: [PlanContext, Planner, PlanEvents, DeadLetters],
    };
  }
}
