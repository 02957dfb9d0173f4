import type { AbstractHttpAdapter, HttpAdapterHost } from '@nestjs/core';
import type { Observable } from 'rxjs';
import { patch } from '../adapters/patch.js';

/** Calls `setUp` as soon as the app has an HTTP adapter. A testing module gets one only after its providers are made. */
export function onHttpAdapter(host: HttpAdapterHost, setUp: (adapter: AbstractHttpAdapter) => void): void {
  const setUpIfAny = (): void => {
    if (host.httpAdapter) setUp(host.httpAdapter);
  };
  const { init$ } = host as { init$?: Observable<void> };
  if (init$) return void init$.subscribe(setUpIfAny);
  if (host.httpAdapter) return setUpIfAny();
  // Before 11.1.4, Nest assigns the adapter and tells nobody.
  Object.defineProperty(host, 'httpAdapter', {
    configurable: true,
    set(adapter: AbstractHttpAdapter) {
      Reflect.deleteProperty(host, 'httpAdapter');
      host.httpAdapter = adapter;
      setUpIfAny();
    },
  });
}

/** Adds middleware now, or as soon as the platform takes any. */
export function useMiddleware(adapter: AbstractHttpAdapter, middleware: unknown): void {
  // Fastify gets `use` from a plugin that `init()` registers. Only later releases of Nest queue middleware until then.
  if ('use' in adapter.getInstance<object>() || 'pendingMiddlewares' in adapter)
    return void adapter.use(middleware);
  patch<() => Promise<void>>(adapter, 'init', async function (init) {
    await init.call(adapter);
    adapter.use(middleware);
  });
}
