import type { Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { patch } from '../../adapters/patch.js';
import { Endpoint } from '../../http/endpoints/endpoint.js';
import { withPlanning, type ApolloOptions, type ResolverMap } from '../../http/graphql/apollo.js';
import { guardAsResolver, type ContextFunction } from '../../http/graphql/context.js';
import { keepIdentity } from '../../http/graphql/transformed-schema.js';
import { hookGuards } from '../../http/guard-hooks.js';
import { interceptAtHandler } from '../../http/replay/handler-interceptor.js';
import type { PlanRoutes } from '../../http/routes.js';
import { unwrapped } from '../../plan/proxy-target.js';
import { plannableMethods } from '../decorators/plannable.js';
import { componentsOf } from './components.js';
import { mutationOf } from './handler-kinds.js';
import type { AppOperation } from './operations.js';
import { handlerOf } from './route-table.js';

/** The part of `AbstractGraphQLDriver` that is needed here. */
interface Driver {
  start: (this: Driver, options: ApolloOptions) => Promise<void>;
  readonly graphQlFactory: Readonly<{ resolversExplorerService: Explorer }>;
}

interface Explorer {
  getAllCtors(): Type[];
  explore: (this: Explorer) => ResolverMap;
}

type Start = () => Promise<Readonly<{ operations: readonly AppOperation[]; routes: PlanRoutes }>>;

/**
 * Gives each of the app's GraphQL servers that has a plannable mutation its `/plan`. Call it after the providers have
 * been made, and before `GraphQLModule`'s start-up hook starts the servers.
 */
export function planGraphqlEndpoints(modules: ModulesContainer, startLibrary: Start): void {
  const contextFunctions: ContextFunction[] = [];
  const drivers = driversOf(modules);
  if (drivers.length > 0) mutationHandlers(modules).forEach(interceptAtHandler);
  for (const driver of drivers) {
    let decorated: ResolverMap = {};
    const explorer = unwrapped(driver.graphQlFactory.resolversExplorerService);
    patch<Explorer['explore']>(explorer, 'explore', function (explore) {
      const found = explore.call(this);
      // The app's `transformResolvers` may change the map in place.
      decorated = { Mutation: { ...found.Mutation } };
      Object.values(decorated.Mutation!).forEach(keepIdentity);
      return found;
    });
    patch<Driver['start']>(driver, 'start', async function (start, options) {
      const { operations, routes } = await startLibrary();
      const mutations = mutationsOf(driver, operations);
      if (mutations.size === 0) return start.call(this, options);
      routes.add({
        method: 'POST',
        path: options.path,
        handler: 'GraphQLModule',
        role: 'plannable',
        streams: false,
        anonymous: false,
      });
      contextFunctions.push(options.context);
      for (const { type } of componentsOf(modules, 'controllers'))
        if (type!.prototype instanceof Endpoint) hookGuards(type!, guardAsResolver(contextFunctions));
      return start.call(
        this,
        withPlanning(options, mutations, () => decorated),
      );
    });
  }
}

function driversOf(modules: ModulesContainer): Driver[] {
  return [...modules.values()]
    .flatMap(({ providers }) => [...providers.values()])
    .filter(({ token }) => typeof token === 'function' && token.name === 'AbstractGraphQLDriver')
    .map(({ instance }) => unwrapped(instance as Driver));
}

function mutationHandlers(modules: ModulesContainer): object[] {
  return componentsOf(modules, 'providers').flatMap(({ type }) =>
    [...plannableMethods.of(type!.prototype as object).keys()]
      .filter((method) => mutationOf(type!, method))
      .map((method) => handlerOf(type!, method)),
  );
}

/** The plannable mutations that a driver serves, by field name. Its `include` option may leave out some of the app's. */
function mutationsOf(driver: Driver, operations: readonly AppOperation[]): Map<string, AppOperation> {
  const served = new Set(driver.graphQlFactory.resolversExplorerService.getAllCtors());
  const found = operations.filter(({ mutation, component }) => mutation && served.has(component.type!));
  if (found[0] && !('registerExpress' in driver)) {
    throw new Error(
      `@Plannable on ${found[0].handler}: mutations can be planned only on Apollo, and not on ${driver.constructor.name}. ` +
        "Move the work into a provider's method, put @Plannable on that, and call Planner from here.",
    );
  }
  return new Map(found.map((operation) => [operation.mutation!, operation]));
}
