import { EventEmitter } from 'node:events';
import { types } from 'node:util';
import type { InjectionToken } from '@nestjs/common';
import { ModuleRef, type ApplicationConfig, type ModulesContainer } from '@nestjs/core';
import { DataSource, EntityManager } from 'typeorm';
import type { AppObjects } from '../../adapters/memory/provider-fields.js';
import { ScopeInterceptor } from '../../http/replay/scope-interceptor.js';
import { tagOf } from '../../plan/plain-data.js';
import { unwrapped } from '../../plan/proxy-target.js';
import { isLive } from '../../scope/copyable.js';

/** Modules whose providers are the framework's and the library's own machinery, or only trace what happens. */
const MACHINERY =
  /^(InternalCoreModule|DiscoveryModule|Plannable\w*Module|TypeOrm(Core)?Module|ObserveModule)$/;

/** Finds the providers, controllers, interceptors, pipes and filters that outlive a request. */
export function appObjects(
  modules: ModulesContainer,
  config: ApplicationConfig,
  sharedState: readonly InjectionToken[] = [],
): AppObjects {
  const found = [...modules.values()].flatMap((module) =>
    [...module.providers.values(), ...module.injectables.values(), ...module.controllers.values()]
      .filter((wrapper) => wrapper.isDependencyTreeStatic())
      .flatMap((wrapper) =>
        [wrapper, ...wrapper.getStaticTransientInstances()].map((host) => ({
          instance: unwrapped(host?.instance as unknown),
          token: wrapper.token,
          isController: module.controllers.has(wrapper.token),
          isMachinery: MACHINERY.test(module.name),
        })),
      ),
  );
  const globals = [
    ...config.getGlobalInterceptors(),
    ...config.getGlobalPipes(),
    ...config.getGlobalFilters(),
  ].map(unwrapped);
  const all = [...new Set([...found.map(({ instance }) => instance), ...globals])].filter(
    (instance): instance is object => typeof instance === 'object' && instance !== null,
  );
  const isListed = ({ token, instance }: Readonly<{ token?: InjectionToken; instance: unknown }>): boolean =>
    sharedState.some(
      (listed) =>
        listed === token || listed === (Object.getPrototypeOf(instance ?? {}) as object | null)?.constructor,
    );
  const missing = sharedState.find(
    (listed) =>
      !found.some(({ token }) => token === listed) &&
      !all.some((instance) => instance.constructor === listed),
  );
  if (missing)
    throw new Error(
      `PlannableModule's sharedState lists ${typeof missing === 'function' ? missing.name : String(missing)}, which no module provides. Use the token that it is injected by.`,
    );
  const left = new Set(
    found.filter((each) => each.isMachinery || isListed(each)).map(({ instance }) => instance),
  );
  const guarded = all.filter(
    (instance) => !left.has(instance) && !isListed({ instance }) && keepsOwnState(instance),
  );
  const controllers = new Set(
    found.filter(({ isController }) => isController).map(({ instance }) => instance),
  );
  const shared = found.filter(isListed).map(({ instance }) => instance as object);
  return { all, shared, guarded, services: guarded.filter((instance) => !controllers.has(instance)) };
}

/** False for a client or another live object, whose fields follow a connection that all requests use. */
function keepsOwnState(instance: object): boolean {
  if (types.isProxy(instance) || !/^(Object|Map)$/.test(tagOf(instance)) || !Object.isExtensible(instance))
    return false;
  if ([ModuleRef, DataSource, EntityManager, ScopeInterceptor].some((type) => instance instanceof type))
    return false;
  if (!isLive(instance)) return true;
  const parent: unknown = Object.getPrototypeOf(Object.getPrototypeOf(instance));
  return parent === EventEmitter.prototype && Reflect.hasOwnMetadata('__injectable__', instance.constructor);
}
