import { Controller, Module, VERSION_NEUTRAL, type DynamicModule } from '@nestjs/common';
import { McpController } from './controller.js';
import { MCP_OPTIONS, resolveOptions, type PlannableMcpOptions } from './options.js';
import { ToolRegistry } from './tool-registry.js';

export type { PlannableMcpOptions };

/** Serves the app's plannable routes as MCP tools. Import it once, beside `PlannableModule`. */
@Module({})
export class PlannableMcpModule {
  static forRoot(given: PlannableMcpOptions = {}): DynamicModule {
    const options = resolveOptions(given);
    // A controller's path is metadata on its class, so each registration needs a class of its own.
    class PlannableMcpController extends McpController {}
    Controller({ path: options.path, version: VERSION_NEUTRAL })(PlannableMcpController);
    return {
      module: PlannableMcpModule,
      controllers: [PlannableMcpController],
      providers: [{ provide: MCP_OPTIONS, useValue: options }, ToolRegistry],
    };
  }
}
