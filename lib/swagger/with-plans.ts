import type { INestApplication } from '@nestjs/common';
import type { OpenAPIObject } from '@nestjs/swagger';
import { describesOtherVersion, documentedRoutes, operationOf } from './documented-routes.js';
import { endpointOperation, previewOperation, type OpenApiOperation } from './operations.js';
import { components } from './schemas.js';
import { forOpenApiVersion } from './typed-schema.js';

type Security = NonNullable<OpenAPIObject['security']>;

export interface WithPlansOptions {
  /** For `/plans` and `/decisions`. By default, any that one of the document's plannable routes accepts. */
  readonly security?: Security;
}

/**
 * A copy of the app's document, with the plan and decision endpoints and a `/plan` route for each plannable route
 * that is in it. Call it once the app's prefix and versioning are set, before or after `app.init()`.
 */
export function withPlans(
  app: INestApplication,
  document: OpenAPIObject,
  options: WithPlansOptions = {},
): OpenAPIObject {
  const routes = documentedRoutes(app, document);
  const endpoints = routes.filter(({ role }) => role === 'library');
  if (endpoints.length === 0)
    throw new Error(
      'withPlans found no plan endpoints in this app. Import PlannableModule.forRoot() in its root module.',
    );

  const paths = { ...document.paths };
  const add = (path: string, method: string, operation: OpenApiOperation): void => {
    paths[path] = { ...paths[path], [method]: deepCopy(operation) };
  };

  const accepted: Security = [];
  let hasPublicRoutes = false;
  for (const route of routes.filter(({ role }) => role === 'plannable')) {
    const operation = operationOf(document, route);
    if (!operation || describesOtherVersion(operation, route, routes)) continue;
    add(`${route.path.replace(/\/$/, '')}/plan`, route.method, previewOperation(operation, route));
    if (route.anonymous) hasPublicRoutes = true;
    else accepted.push(...(operation.security ?? document.security ?? []));
  }

  const distinct = [...new Map(accepted.map((one) => [JSON.stringify(one), one])).values()];
  const security = options.security ?? (distinct.length > 0 ? distinct : undefined);
  const required = security ?? document.security ?? [];
  // An empty requirement is OpenAPI's way to say that credentials are optional.
  const optional =
    required.length > 0 ? [...required.filter((one) => Object.keys(one).length > 0), {}] : security;
  for (const route of endpoints) {
    const own = hasPublicRoutes && route.anonymous ? optional : security;
    add(route.path, route.method, { ...endpointOperation(route), ...(own && { security: own }) });
  }

  const added = forOpenApiVersion(document.openapi, deepCopy(components));
  const schemas = { ...document.components?.schemas, ...added };
  return { ...document, paths, components: { ...document.components, schemas } };
}

/** Operations share schema objects. Copying them lets an app edit one part of its document without changing others. */
function deepCopy<T>(json: T): T {
  return JSON.parse(JSON.stringify(json)) as T;
}
