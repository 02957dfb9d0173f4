import type { INestApplication } from '@nestjs/common';
import { ModulesContainer, type ApplicationConfig } from '@nestjs/core';
import type { OpenAPIObject } from '@nestjs/swagger';
import type { Route } from '../http/routes.js';
import { componentsOf } from '../nest/discovery/components.js';
import { routeTable } from '../nest/discovery/route-table.js';
import type { OpenApiOperation } from './operations.js';

const VERBS = ['get', 'put', 'post', 'delete', 'options', 'head', 'patch', 'query'];

/** The app's routes as the document spells them: one for each verb, in lower case, with `{name}` for a parameter. */
export function documentedRoutes(app: INestApplication, document: OpenAPIObject): Route[] {
  const modules = app.get(ModulesContainer);
  const config = (app as unknown as { config: ApplicationConfig }).config;
  const routesUnder = (settings: ApplicationConfig): Route[] =>
    routeTable(componentsOf(modules, 'controllers'), modules, settings).flatMap((route) =>
      (route.method === 'ALL' ? VERBS : [route.method.toLowerCase()]).map((method) => ({
        ...route,
        method,
        path: toPathTemplate(route.path),
      })),
    );
  const countDocumented = (routes: Route[]): number =>
    routes.filter((route) => operationOf(document, route)).length;

  // A document does not say whether it was made with `ignoreGlobalPrefix`, but its paths do.
  const prefixed = routesUnder(config);
  const bare = routesUnder(
    Object.assign(Object.create(config) as ApplicationConfig, { getGlobalPrefix: () => '' }),
  );
  return countDocumented(bare) > countDocumented(prefixed) ? bare : prefixed;
}

export function operationOf({ paths }: OpenAPIObject, { path, method }: Route): OpenApiOperation | undefined {
  return (paths[path] as Partial<Record<string, OpenApiOperation>> | undefined)?.[method];
}

/**
 * Whether the operation documents another version of this route. Versions that a header selects share a path, and a
 * document can hold only one of them.
 */
export function describesOtherVersion(
  { operationId = '' }: OpenApiOperation,
  route: Route,
  routes: readonly Route[],
): boolean {
  const isNamedAfter = ({ handler }: Route): boolean =>
    `${operationId.replace(/\[\d+\]/, '')}_`.startsWith(`${handler.replace('.', '_')}_`);
  const versions = routes.filter(({ path, method }) => path === route.path && method === route.method);
  return !isNamedAfter(route) && versions.some(isNamedAfter);
}

/** Turns a route's path into OpenAPI's form: `/users/:id` becomes `/users/{id}`. */
function toPathTemplate(path: string): string {
  return path
    .replaceAll(/(?<!\\)(\([^/]*\)|[{}])/g, '')
    .replaceAll(/::|\[:\]|\\(.)|:([$\p{ID_Continue}]+)/gu, (_all, escaped?: string, name?: string) =>
      name ? `{${name}}` : (escaped ?? ':'),
    );
}
