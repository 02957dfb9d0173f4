import { Agent, type ClientRequest, type RequestOptions } from 'node:http';
import { runInThisContext } from 'node:vm';
import { patch } from '../patch.js';
import { guardingScope } from './exemptions.js';
import { peerOfUrl } from './peer.js';
import { permissionToReach } from './permission.js';

type AddRequest = (this: Agent, request: ClientRequest, options: RequestOptions, ...rest: unknown[]) => void;
type OnSocket = (this: ClientRequest, socket: undefined, error: Error) => void;
type Dispatch = (this: object, options: { origin: string | URL }, handler: Handler) => boolean;

/** How undici reports a failed request: by the first method from its version 7 on, or else by the second. */
interface Handler {
  onResponseError?(controller: null, error: unknown): void;
  onError?(error: unknown): void;
}

/** Stops `http` and `https` requests before they are given a socket, which may be one kept alive. */
export function guardAgents(): void {
  patch<AddRequest>(Agent.prototype, 'addRequest', function (addRequest, request, options, ...rest) {
    const { socketPath, host, port } = options;
    const permission = permissionToReach('request', () =>
      socketPath ? { names: [socketPath], port: undefined } : { names: [host], port },
    );
    const add = (): void => addRequest.call(this, request, options, ...rest);
    if (!permission) return add();
    permission.then(add).catch((error: Error) => {
      request.on('error', () => {});
      (request.onSocket as unknown as OnSocket).call(request, undefined, error);
    });
  });
}

/** Stops `fetch` at the call itself, the only place where the app's code is still on the stack for the log. */
export function guardFetch(): void {
  patch<typeof fetch>(globalThis, 'fetch', (send, input, init) => {
    const url =
      guardingScope() && URL.parse((input as Partial<Request> | undefined)?.url ?? (input as string));
    const permission = url?.protocol.startsWith('http') && permissionToReach('request', () => peerOfUrl(url));
    if (!permission) return send(input, init);
    return permission.then(
      () => send(input, init),
      (cause: unknown) => Promise.reject(new TypeError('fetch failed', { cause })),
    );
  });
}

/** Covers undici, and a reference to `fetch` that was taken before it was guarded. */
export function guardDispatchers(): void {
  // Under jest the dispatcher is on the real global object. Node makes it when a fetch class is first used.
  const realGlobal = runInThisContext('new Headers(), globalThis') as Record<symbol, object | undefined>;
  for (const version of [1, 2]) {
    const dispatcher = realGlobal[Symbol.for(`undici.globalDispatcher.${version}`)];
    if (!dispatcher) continue;
    patch<Dispatch>(dispatcher, 'dispatch', function (dispatch, options, handler) {
      const permission = permissionToReach('request', () => peerOfUrl(new URL(options.origin)));
      if (!permission) return dispatch.call(this, options, handler);
      permission
        .then(() => dispatch.call(this, options, handler))
        .catch((error: unknown) =>
          handler.onResponseError ? handler.onResponseError(null, error) : handler.onError?.(error),
        );
      return true;
    });
  }
}
