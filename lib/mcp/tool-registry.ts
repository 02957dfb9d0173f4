import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { ApplicationConfig, ModuleRef, ModulesContainer } from '@nestjs/core';
import { HTTP_RUNTIME, type HttpRuntime, type HttpRuntimeHolder } from '../http/http-runtime.js';
import type { Route } from '../http/routes.js';
import { componentsOf } from '../nest/discovery/components.js';
import { routeTable } from '../nest/discovery/route-table.js';
import type { Runtime } from '../nest/runtime.js';
import { operationTool } from './operation-tool.js';
import { planTools } from './plan-tools.js';
import { RoutePath } from './route-path.js';
import type { Tool } from './tool.js';
import { takesUpload } from './upload-routes.js';
import { versionHeaders } from './version-headers.js';

const MCP_HANDLER = 'PlannableMcpController.serve';

/** The tools of one app, made at start-up. */
@Injectable()
export class ToolRegistry implements HttpRuntimeHolder, OnModuleInit {
  http: HttpRuntime | undefined;
  tools: readonly Tool[] = [];

  constructor(
    @Inject(ApplicationConfig) private readonly config: ApplicationConfig,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(ModuleRef) private readonly moduleRef: ModuleRef,
  ) {}

  async onModuleInit(): Promise<void> {
    const runtime = this.#runtime();
    const { operations, services } = await runtime.start();
    const httpRuntime = (this.http = runtime.http);
    if (!httpRuntime) return;

    const routes = routeTable(componentsOf(this.modules, 'controllers'), this.modules, this.config);
    const mcpRoute = routes.find(({ handler }) => handler === MCP_HANDLER)!;
    assertNoCollision(mcpRoute, routes);
    const inherited = new RoutePath(mcpRoute.method, mcpRoute.path, [], []).parameters.map(
      ({ name }) => name,
    );
    const pathOf = (method: string, path: string): RoutePath =>
      new RoutePath(method, path, inherited, routes);

    const previews = operations.all
      .filter(({ isRoute, options }) => isRoute && !options.anonymous)
      .filter((operation) => !takesUpload(operation))
      .map((operation) => {
        const { method, path } = routeTable([operation.component], this.modules, this.config).findLast(
          ({ handler }) => handler === operation.handler,
        )!;
        const headers = versionHeaders(operation, this.config.getVersioning());
        const route = pathOf(method === 'ALL' ? 'POST' : method, path);
        return operationTool(httpRuntime, operation, route, headers);
      });
    assertDistinct(previews);
    const planPath = `${services.plansPath}/:plan_id`;
    this.tools = [
      ...previews,
      ...planTools(httpRuntime, (method, suffix) => pathOf(method, planPath + suffix)),
    ];
  }

  #runtime(): Runtime {
    try {
      return this.moduleRef.get<Runtime>(HTTP_RUNTIME, { strict: false });
    } catch (cause) {
      const message = 'PlannableMcpModule found no plans to serve. Import PlannableModule.forRoot() too.';
      throw new Error(message, { cause });
    }
  }
}

function assertNoCollision(mcpRoute: Route, routes: readonly Route[]): void {
  const colliding = routes.find(
    ({ handler, path }) => handler !== mcpRoute.handler && path === mcpRoute.path,
  );
  if (colliding)
    throw new Error(
      `${colliding.method} ${colliding.path} (${colliding.handler}) collides with the MCP endpoint. Move that with PlannableMcpModule.forRoot({ path: 'agent/mcp' }).`,
    );
}

function assertDistinct(tools: readonly Tool[]): void {
  const duplicate = tools.find(({ name }, at) => tools.findIndex((other) => other.name === name) !== at);
  if (duplicate)
    throw new Error(
      `Two operations would both be the MCP tool ${duplicate.name}. Rename one with @Plannable({ operation: '...' }).`,
    );
}
