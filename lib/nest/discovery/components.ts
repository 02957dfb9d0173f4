import type { InjectionToken, Type } from '@nestjs/common';
import { ContextIdFactory, DiscoveryService, ModuleRef, type ModulesContainer } from '@nestjs/core';
import { unwrapped } from '../../plan/proxy-target.js';

type Module = ModulesContainer extends Map<string, infer Value> ? Value : never;
type InstanceWrapper = Module['providers'] extends Map<unknown, infer Value> ? Value : never;

/** A provider or controller of the app, in whichever module and injection scope it lives. */
export class Component {
  constructor(private readonly wrapper: InstanceWrapper) {}

  get module(): Module {
    return this.wrapper.host!;
  }

  /** The name of its injection token. */
  get name(): string {
    return String(this.wrapper.name);
  }

  /** Undefined for a provider that is not an instance of a class. */
  get type(): Type | undefined {
    const { singleton, wrapper } = this;
    if (!wrapper.inject && typeof wrapper.metatype === 'function') return wrapper.metatype as Type;
    return singleton && (Object.getPrototypeOf(singleton) as { constructor?: Type } | null)?.constructor;
  }

  /** The one instance, without any proxy that instrumentation has added. Undefined if it is request-scoped or transient. */
  get singleton(): object | undefined {
    const instance: unknown = unwrapped(this.wrapper.instance);
    const isStatic = this.wrapper.isDependencyTreeStatic() && !this.wrapper.isTransient;
    return isStatic && typeof instance === 'object' && instance !== null ? instance : undefined;
  }

  /** Where its methods are: the one instance, or the prototype that all of its instances share. */
  get holder(): Record<string, unknown> {
    return (this.singleton ?? this.type!.prototype) as Record<string, unknown>;
  }

  /** Whether a request's handler is this method. Nest reads it through any proxy, which may give a wrapper for it. */
  hasHandler(method: string, handler: unknown, request: object): boolean {
    if (this.holder[method] === handler) return true;
    const injected = this.singleton ? (this.wrapper.instance as object) : this.#injectedFor(request);
    return injected !== undefined && Reflect.get(injected, method) === handler;
  }

  /** The instance of a request-scoped provider that has been made for a request, if any. */
  instanceFor(request: object): object | undefined {
    return unwrapped(this.#injectedFor(request));
  }

  #injectedFor(request: object): object | undefined {
    const contextId = ContextIdFactory.getByRequest(request);
    const { instance, isResolved } = this.wrapper.getInstanceByContextId(contextId);
    return isResolved ? (instance as object) : undefined;
  }

  /** The singleton as it is injected, or else a new instance with `request` as its `REQUEST`. */
  async instance(request?: object): Promise<object> {
    if (this.singleton) return this.wrapper.instance as object;
    const [moduleRef, contextId] = [moduleRefOf(this.module), ContextIdFactory.create()];
    if (request) moduleRef.registerRequestByContextId(request, contextId);
    return moduleRef.resolve<object>(this.wrapper.token, contextId);
  }

  async call(method: string, args: unknown[], request?: object): Promise<unknown> {
    const instance = (await this.instance(request)) as Record<string, (...args: unknown[]) => unknown>;
    return instance[method]!(...args);
  }
}

export function moduleRefOf(module: Module): ModuleRef {
  return module.getProviderByKey<ModuleRef>(ModuleRef).instance;
}

/** The app's providers or controllers. An instance that is provided under several tokens is listed once. */
export function componentsOf(modules: ModulesContainer, kind: 'providers' | 'controllers'): Component[] {
  const discovery = new DiscoveryService(modules);
  const wrappers = kind === 'providers' ? discovery.getProviders() : discovery.getControllers();
  const all = wrappers.filter(({ isAlias }) => !isAlias).map((wrapper) => new Component(wrapper));
  const distinct = new Map(
    all.toReversed().map((component) => [component.singleton ?? component, component]),
  );
  return [...distinct.values()].toReversed().filter(({ type }) => type?.prototype !== undefined);
}

/** Every provider under a token. */
export function providersOf(modules: ModulesContainer, token: InjectionToken): Component[] {
  const wrappers = new DiscoveryService(modules).getProviders();
  return wrappers.filter((wrapper) => wrapper.token === token).map((wrapper) => new Component(wrapper));
}
