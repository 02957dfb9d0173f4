import type { CanActivate, ExecutionContext, Type } from '@nestjs/common';
import { ContextIdFactory, type ModuleRef, type ModulesContainer } from '@nestjs/core';
import { moduleRefOf } from './components.js';

type GuardResolver = (context: ExecutionContext) => Promise<CanActivate> | CanActivate;

/**
 * Finds the guards of the plan endpoints. A guard's dependencies live in the app's modules, so the instance that
 * the app already has is used, and a new one is made only for a guard that the app uses nowhere else.
 */
export async function resolveGuards(
  guards: readonly (Type<CanActivate> | CanActivate)[],
  modules: ModulesContainer,
  moduleRef: ModuleRef,
): Promise<(context: ExecutionContext) => Promise<CanActivate[]>> {
  const resolverOf = async (guard: Type<CanActivate> | CanActivate): Promise<GuardResolver> => {
    if (typeof guard !== 'function') return () => guard;
    const owner = [...modules.values()].find(
      (module) => module.injectables.has(guard) || module.providers.has(guard),
    );
    if (!owner) {
      const instance = await moduleRef.create(guard).catch((cause: unknown) => {
        throw new Error(
          `PlannableModule cannot make the guard ${guard.name}. List it in the providers of a module that has its dependencies.`,
          { cause },
        );
      });
      return () => instance;
    }
    const wrapper = (owner.injectables.get(guard) ?? owner.providers.get(guard))!;
    if (wrapper.isDependencyTreeStatic() && !wrapper.isTransient)
      return () => wrapper.instance as CanActivate;
    return (context) => {
      const request = context.getArgByIndex<Record<string, unknown>>(0);
      const contextId = ContextIdFactory.getByRequest(request);
      moduleRef.registerRequestByContextId(request, contextId);
      return moduleRefOf(owner).resolve(guard, contextId);
    };
  };
  const resolvers = await Promise.all(guards.map(resolverOf));
  return (context) => Promise.all(resolvers.map(async (resolve) => resolve(context)));
}
