import type { CanActivate, ExecutionContext, Type } from '@nestjs/common';
import { ContextIdFactory, type ModuleRef, type ModulesContainer } from '@nestjs/core';
import { moduleRefOf } from './components.js';

type GuardSource = (context: ExecutionContext) => Promise<CanActivate> | CanActivate;

/**
 * Finds the guards of the plan endpoints. A guard's dependencies live in the app's modules, so the instance that
 * the app already has is used, and a new one is made only for a guard that the app uses nowhere else.
 */
export async function resolveGuards(
  guards: readonly (Type<CanActivate> | CanActivate)[],
  modules: ModulesContainer,
  moduleRef: ModuleRef,
): Promise<(context: ExecutionContext) => Promise<CanActivate[]>> {
  const sourceOf = async (guard: Type<CanActivate> | CanActivate): Promise<GuardSource> => {
    if (typeof guard !== 'function') return () => guard;
    const home = [...modules.values()].find(
      (module) => module.injectables.has(guard) || module.providers.has(guard),
    );
    if (!home) {
      const made = await moduleRef.create(guard).catch((cause: unknown) => {
        throw new Error(
          `PlannableModule cannot make the guard ${guard.name}. List it in the providers of a module that has its dependencies.`,
          { cause },
        );
      });
      return () => made;
    }
    const wrapper = (home.injectables.get(guard) ?? home.providers.get(guard))!;
    if (wrapper.isDependencyTreeStatic() && !wrapper.isTransient)
      return () => wrapper.instance as CanActivate;
    return (context) => {
      const request = context.getArgByIndex<Record<string, unknown>>(0);
      const contextId = ContextIdFactory.getByRequest(request);
      moduleRef.registerRequestByContextId(request, contextId);
      return moduleRefOf(home).resolve(guard, contextId);
    };
  };
  const sources = await Promise.all(guards.map(sourceOf));
  return (context) => Promise.all(sources.map(async (source) => source(context)));
}
