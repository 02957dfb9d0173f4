import { RequestMethod, type Type } from '@nestjs/common';
import {
  METHOD_METADATA,
  MODULE_PATH,
  PATH_METADATA,
  SSE_METADATA,
  VERSION_METADATA,
} from '@nestjs/common/constants.js';
import { MetadataScanner, type ApplicationConfig, type ModulesContainer } from '@nestjs/core';
import { RoutePathFactory } from '@nestjs/core/router/route-path-factory.js';
import { Endpoint } from '../../http/endpoints/endpoint.js';
import { isOpenToHolders } from '../../http/endpoints/plan-holders.js';
import type { Route } from '../../http/routes.js';
import { plannableMethods } from '../decorators/plannable.js';
import type { Component } from './components.js';

type PathParts = Parameters<RoutePathFactory['create']>[0];

export function handlerOf(type: Type, method: string): object {
  return (type.prototype as Record<string, object>)[method]!;
}

export function plannableHandlers(controller: Type): object[] {
  const methods = [...plannableMethods.of(controller.prototype as object).keys()];
  return methods.map((method) => handlerOf(controller, method));
}

export function isRoute(type: Type, method: string): boolean {
  return Reflect.hasMetadata(METHOD_METADATA, handlerOf(type, method));
}

/** Every route of the app under its whole path, built as Nest's router builds it. */
export function routeTable(
  controllers: readonly Component[],
  modules: ModulesContainer,
  config: ApplicationConfig,
): Route[] {
  const factory = new RoutePathFactory(config);
  const versioningOptions = config.getVersioning();
  const pathsOf = (target: object): string[] =>
    [(Reflect.getMetadata(PATH_METADATA, target) as string | string[] | undefined) ?? '/'].flat();
  const versionOf = (target: object): PathParts['methodVersion'] =>
    Reflect.getMetadata(VERSION_METADATA, target) as PathParts['methodVersion'];

  return controllers.flatMap(({ type, module }) => {
    const prototype = type!.prototype as object;
    const modulePath = (Reflect.getMetadata(MODULE_PATH + modules.applicationId, module.metatype) ??
      Reflect.getMetadata(MODULE_PATH, module.metatype)) as string | undefined;
    const controllerVersion = versioningOptions && (versionOf(type!) ?? versioningOptions.defaultVersion);
    const globalPrefix = config.getGlobalPrefix();
    const shared: PathParts = { globalPrefix, modulePath, controllerVersion, versioningOptions };

    return new MetadataScanner()
      .getAllMethodNames(prototype)
      .filter((name) => isRoute(type!, name))
      .flatMap((name) => {
        const handler = handlerOf(type!, name);
        const method = Reflect.getMetadata(METHOD_METADATA, handler) as RequestMethod;
        const paths = pathsOf(type!).flatMap((ctrlPath) =>
          pathsOf(handler).flatMap((methodPath) =>
            factory.create({ ...shared, ctrlPath, methodPath, methodVersion: versionOf(handler) }, method),
          ),
        );
        const appRole = plannableMethods.of(prototype).has(name) ? 'plannable' : 'other';
        return paths.map((path): Route => ({
          method: RequestMethod[method],
          path,
          handler: `${type!.name}.${name}`,
          role: prototype instanceof Endpoint ? 'library' : appRole,
          streams: Reflect.hasMetadata(SSE_METADATA, handler),
          anonymous: plannableMethods.of(prototype).get(name)?.anonymous ?? isOpenToHolders(handler),
        }));
      });
  });
}
