import { isRecord } from '../../plan/json.js';
import type { GuardHook } from '../guard-hooks.js';
import type { PlatformRequest, PlatformResponse } from '../platform.js';

/** The app's `context` option, which Nest has made a function that gives a new object with `req`. */
export type ContextFunction = (...args: unknown[]) => Promise<object>;

/** Express's integration calls a context function with `{ req, res }`, and Fastify's with a request and a reply. */
export function exchangeOf([first, second]: readonly unknown[]):
  [PlatformRequest, PlatformResponse] | undefined {
  if (!isRecord(first)) return undefined;
  const [request, response] = 'raw' in first ? [first, second] : [first.req, first.res];
  return isRecord(request) && response ? [request as never, response as PlatformResponse] : undefined;
}

/** Gives the request the context's `user`, so that `caller` finds it wherever the app authenticates. */
export function adoptUser<Request extends object>(request: Request, context: object): Request {
  const { user } = context as { user?: unknown };
  if (user) (request as { user?: unknown }).user ??= user;
  return request;
}

/**
 * Lets the plan endpoints authenticate as the mutations do. The app's context functions are run, and the guards get a
 * resolver's four arguments with the request and the response first, which suits a guard for HTTP and one for GraphQL.
 */
export function guardAsResolver(contextFunctions: readonly ContextFunction[]): GuardHook {
  return async (ask, args) => {
    const [request, response] = args as [PlatformRequest, PlatformResponse];
    const given = 'raw' in response ? [request, response] : [{ req: request, res: response }];
    let context: object = { req: request };
    for (const contextOf of contextFunctions) {
      // A context function may refuse a caller whom the guards know, such as an approver with a cookie.
      context = await contextOf(...given).catch(() => context);
      if (request.user ?? Reflect.get(context, 'user')) break;
    }
    const isAllowed = await ask([request, response, context, {}]);
    adoptUser(request, context);
    return isAllowed;
  };
}
