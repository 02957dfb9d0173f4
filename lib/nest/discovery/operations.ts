import type { ExecutionContext } from '@nestjs/common';
import type { DataSource } from 'typeorm';
import { joinVisibility, tableViews, type Visibility } from '../../adapters/typeorm/table-views.js';
import type { Operation } from '../../lifecycle/operation.js';
import { snakeCase } from '../../plan/column-names.js';
import { plannableMethods } from '../decorators/plannable.js';
import { validateOperationOptions } from '../validation.js';
import type { Component } from './components.js';
import { assertSupportedHandler, mutationOf } from './handler-kinds.js';
import { handlerOf, isRoute } from './route-table.js';

export interface AppOperation extends Operation {
  readonly component: Component;
  /** Each provider or controller of its class, since several modules can provide one. */
  readonly components: Component[];
  readonly method: string;
  readonly isRoute: boolean;
  /** The name of its field, if it resolves a GraphQL mutation. */
  readonly mutation: string | undefined;
}

/** Whether it is reached through the app's guards, and not through `Planner`. */
export function isServed({ isRoute, mutation }: AppOperation): boolean {
  return isRoute || mutation !== undefined;
}

/** The app's `@Plannable` methods. Its constructor refuses options that could not work. */
export class Operations {
  readonly #byName = new Map<string, AppOperation>();

  constructor(components: readonly Component[], dataSource: DataSource, shared: Visibility) {
    assertKnownColumns(dataSource, shared);
    for (const component of components) {
      for (const method of plannableMethods.of(component.type!.prototype as object).keys()) {
        this.#add(operationOf(component, method, dataSource, shared));
      }
    }
  }

  get all(): AppOperation[] {
    return [...this.#byName.values()];
  }

  named(name: string): AppOperation | undefined {
    return this.#byName.get(name);
  }

  /** The operation whose route or resolver a request has reached. Nest takes a resolver's method from its class. */
  at(context: ExecutionContext): AppOperation | undefined {
    const [type, handler] = [context.getClass(), context.getHandler()];
    const request = context.getArgByIndex<object>(0);
    return this.all.find(({ components, method }) =>
      components.some(
        (component) =>
          component.type === type &&
          (handlerOf(type, method) === handler || component.hasHandler(method, handler, request)),
      ),
    );
  }

  #add(operation: AppOperation): void {
    const existing = this.#byName.get(operation.name);
    if (existing?.method === operation.method && existing.component.type === operation.component.type)
      return void existing.components.push(operation.component);
    if (existing) {
      throw new Error(
        `Duplicate operation name "${operation.name}": both ${existing.handler} and ${operation.handler} have it. ` +
          "Give each a unique one with @Plannable({ operation: '...' }).",
      );
    }
    this.#byName.set(operation.name, operation);
  }
}

function assertKnownColumns(dataSource: DataSource, shared: Visibility): void {
  try {
    tableViews(dataSource, shared);
  } catch (cause) {
    throw new Error(`PlannableModule's options: ${(cause as Error).message}`, { cause });
  }
}

function operationOf(
  component: Component,
  method: string,
  dataSource: DataSource,
  shared: Visibility,
): AppOperation {
  const type = component.type!;
  const handler = `${type.name}.${method}`;
  const own = plannableMethods.of(type.prototype as object).get(method)!;
  try {
    validateOperationOptions(own);
    const options = { ...own, ...joinVisibility([shared, own]) };
    assertSupportedHandler(type, method, options);
    const name =
      options.operation ??
      snakeCase(`${type.name.replace(/(?<=.)(Controller|Service|Resolver)$/, '')}_${method}`);
    return {
      name,
      handler,
      options,
      component,
      components: [component],
      method,
      isRoute: isRoute(type, method),
      mutation: mutationOf(type, method),
      viewOf: tableViews(dataSource, options),
    };
  } catch (cause) {
    throw new Error(`@Plannable on ${handler}: ${(cause as Error).message}`, { cause });
  }
}
