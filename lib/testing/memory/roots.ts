import type { INestApplicationContext } from '@nestjs/common';
import { ApplicationConfig, ModulesContainer } from '@nestjs/core';
import type { DataSource } from 'typeorm';
import { OPTIONS, type PlannableModuleOptions } from '../../nest/options.js';
import { unwrapped } from '../../plan/proxy-target.js';

/** Where a search of the app's memory starts. */
export interface Roots {
  readonly named: readonly (readonly [name: string, value: unknown])[];
  /** The providers that `sharedState` lists, and their classes. A preview may change them. */
  readonly shared: readonly unknown[];
}

/** Everything of the app that Nest or TypeORM may call in a run. */
export function rootsOf(app: INestApplicationContext, dataSource: DataSource): Roots {
  const { sharedState = [] } = app.get<PlannableModuleOptions>(OPTIONS, { strict: false });
  const wrappers = [...app.get(ModulesContainer).values()].flatMap(
    ({ controllers, providers, injectables }) => [
      ...controllers.values(),
      ...providers.values(),
      ...injectables.values(),
    ],
  );
  const valuesOf = ({ instance, inject, metatype }: (typeof wrappers)[number]): unknown[] =>
    inject && instance ? [unwrapped(instance)] : [unwrapped(instance), metatype];
  const isListed = (token: unknown): boolean => (sharedState as readonly unknown[]).includes(token);
  const config = app.get(ApplicationConfig, { strict: false });
  const others: object[] = [
    ...config.getGlobalInterceptors(),
    ...config.getGlobalPipes(),
    ...config.getGlobalFilters(),
    ...dataSource.subscribers,
  ].map(unwrapped);
  return {
    named: [
      ...wrappers.flatMap((wrapper) =>
        valuesOf(wrapper).map((value) => [String(wrapper.name), value] as const),
      ),
      ...others.map((instance) => [instance.constructor.name, instance] as const),
      ...dataSource.entityMetadatas.map(({ name, target }) => [name, target] as const),
    ],
    shared: [
      ...wrappers.filter(({ token, metatype }) => isListed(token) || isListed(metatype)).flatMap(valuesOf),
      ...others.filter(({ constructor }) => isListed(constructor)),
    ],
  };
}
