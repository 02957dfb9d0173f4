import { patch } from '../adapters/patch.js';

/** An entry in the stack of an Express router: a route, a mounted router, or other middleware. */
interface RouterLayer {
  readonly route?: Readonly<{ path: unknown; methods: Readonly<Record<string, boolean>> }>;
  readonly handle: Readonly<{ stack?: readonly RouterLayer[] }>;
  readonly path?: string;
  /** Gives the part of the path that it took. Older releases answer `true`, and leave it in `path`. */
  match(path: string): Readonly<{ path: string }> | boolean;
}

type Router = Readonly<{ stack: readonly RouterLayer[] }>;

interface ExpressApp {
  use: (this: ExpressApp, ...args: unknown[]) => unknown;
  readonly router: Router;
  /** Express 4 has these two, and throws when `router` is read. */
  readonly lazyrouter?: unknown;
  readonly _router?: Router;
}

interface FastifyApp {
  findRoute(route: Readonly<{ method: string; url: string }>): Readonly<{ params: object }> | null;
}

const subApps = new WeakMap<RouterLayer, ExpressApp>();

/** Express hides a mounted app inside a closure, so each is noted as it is mounted. */
export function watchSubApps(platform: ExpressApp | FastifyApp): void {
  if ('findRoute' in platform) return;
  patch<ExpressApp['use']>(platform, 'use', function (use, ...args) {
    const result = use.apply(this, args);
    const last = args.at(-1);
    if (typeof last === 'function' && 'router' in last)
      subApps.set(stackOf(this).at(-1)!, last as unknown as ExpressApp);
    return result;
  });
}

/** Whether the platform has a route for this path that spells out its last part, as against a parameter or a prefix. */
export function hasLiteralRoute(platform: ExpressApp | FastifyApp, method: string, path: string): boolean {
  const ending = path.slice(path.lastIndexOf('/') + 1);
  if (!('findRoute' in platform)) return isInStack(stackOf(platform), method.toLowerCase(), path, ending);
  const route = platform.findRoute({ method, url: path });
  return route !== null && !Object.values(route.params).some((value) => String(value).endsWith(ending));
}

function stackOf(app: ExpressApp | undefined): readonly RouterLayer[] {
  return (app?.lazyrouter ? app._router : app?.router)?.stack ?? [];
}

function isInStack(stack: readonly RouterLayer[], method: string, path: string, ending: string): boolean {
  return stack.some((layer) => {
    const { route, handle } = layer;
    const matched = matchedPart(layer, path);
    if (matched === undefined) return false;
    const nested = handle.stack ?? stackOf(subApps.get(layer));
    if (!route) return isInStack(nested, method, path.slice(matched.length), ending);
    const takesMethod = route.methods[method] ?? route.methods._all;
    return takesMethod && [route.path].flat().some((pattern) => String(pattern).endsWith(`/${ending}`));
  });
}

function matchedPart(layer: RouterLayer, path: string): string | undefined {
  try {
    const match = layer.match(path);
    return match === false ? undefined : (match === true ? layer : match).path;
  } catch {
    // Express throws on a parameter that it cannot decode.
    return undefined;
  }
}
