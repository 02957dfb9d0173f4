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
import { versionHeaders } from './version-headers.js';

const OWN_HANDLER = 'PlannableMcpController.serve';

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
    const http = (this.http = runtime.http);
    if (!http) return;

    const routes = routeTable(componentsOf(this.modules, 'controllers'), this.modules, this.config);
    const own = routes.find(({ handler }) => handler === OWN_HANDLER)!;
    assertUnshadowed(own, routes);
    const inherited = new RoutePath(own.method, own.path, [], []).parameters.map(({ name }) => name);
    const pathOf = (method: string, path: string): RoutePath =>
      new RoutePath(method, path, inherited, routes);

    const previews = operations.all
      .filter(({ isRoute }) => isRoute)
      .map((operation) => {
        const { method, path } = routeTable([operation.component], this.modules, this.config).findLast(
          ({ handler }) => handler === operation.handler,
        )!;
        const headers = versionHeaders(operation, this.config.getVersioning());
        return operationTool(http, operation, pathOf(method === 'ALL' ? 'POST' : method, path), headers);
      });
    assertDistinct(previews);
    this.tools = [
      ...previews,
      ...planTools(http, (method, rest) => pathOf(method, `${services.plansPath}/:plan_id${rest}`)),
    ];
  }

  #runtime(): Runtime {
    try {
      return this.moduleRef.get<Runtime>(HTTP_RUNTIME, { strict: false });
    } catch (cause) {
      throw new Error('PlannableMcpModule found no plans to serve. Import PlannableModule.forRoot() too.', {
        cause,
      });
    }
  }
}

function assertUnshadowed(own: Route, routes: readonly Route[]): void {
  const rival = routes.find(({ handler, path }) => handler !== own.handler && path === own.path);
  if (rival)
    throw new Error(
      `${rival.method} ${rival.path} (${rival.handler}) collides with the MCP endpoint. Move that with PlannableMcpModule.forRoot({ path: 'agent/mcp' }).`,
    );
}

function assertDistinct(tools: readonly Tool[]): void {
  const twin = tools.find(({ name }, at) => tools.findIndex((other) => other.name === name) !== at);
  if (twin)
    throw new Error(
      `Two operations would both be the MCP tool ${twin.name}. Rename one with @Plannable({ operation: '...' }).`,
    );
}
