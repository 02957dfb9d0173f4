import {
  Controller,
  Module,
  VERSION_NEUTRAL,
  type DynamicModule,
  type FactoryProvider,
  type ModuleMetadata,
} from '@nestjs/common';
import { GATEWAY_HOLDER } from '../http/gateway.js';
import { PlansController as BaseController } from '../http/plans-controller.js';
import { OPTIONS, type AuthenticatedRequest, type PlannableModuleOptions } from './options.js';
import { PlanContext } from './plan-context.js';
import { Planner } from './planner.js';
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
      ],
      exports: [PlanContext, Planner],
    };
  }
}
