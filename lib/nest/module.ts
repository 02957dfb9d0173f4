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
import { ApplicationConfig, ModulesContainer } from '@nestjs/core';
import { GATEWAY_HOLDER } from '../http/gateway.js';
import { interceptAtHandler } from '../http/handler-interceptor.js';
import { PlansController as BaseController } from '../http/plans-controller.js';
import { DeadLetters } from './dead-letters.js';
import { RefusalInterceptor } from '../http/refusal-interceptor.js';
import { OPTIONS, type AuthenticatedRequest, type PlannableModuleOptions } from './options.js';
import { PlanContext } from './plan-context.js';
import { Planner } from './planner.js';
import { plannableHandlers } from './route-table.js';
import { Runtime } from './runtime.js';
import { validateModuleOptions } from './validation.js';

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
  constructor(
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Inject(ApplicationConfig) config: ApplicationConfig,
  ) {
    config.getGlobalInterceptors().unshift(new RefusalInterceptor(config));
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
    // A controller's path is metadata on its class, so each registration needs a class of its own.
    class PlansController extends BaseController {}
    const mount = (basePath = ''): void =>
      void Controller({ path: `${basePath.replace(/\/$/, '')}/plans`, version: VERSION_NEUTRAL })(
        PlansController,
      );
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
      controllers: [PlansController],
      providers: [
        { provide: OPTIONS, useFactory: loadOptions, inject },
        Runtime,
        { provide: GATEWAY_HOLDER, useExisting: Runtime },
        PlanContext,
        Planner,
        DeadLetters,
      ],
      exports: [PlanContext, Planner, DeadLetters],
    };
  }
}
