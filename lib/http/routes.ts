import { match, type MatchFunction } from 'path-to-regexp';

export interface Route {
  /** In upper case, or `ALL`. */
  readonly method: string;
  /** The whole pattern, with prefix and version. */
  readonly path: string;
  /** `Class.method`. */
  readonly handler: string;
  readonly role: 'plannable' | 'library' | 'other';
  readonly streams: boolean;
}

/** A letter means the same when it is percent-encoded, and a route's parameter would decode it. */
const PLAN_SUFFIX = /\/(p|%[57]0)(l|%[46]c)(a|%[46]1)(n|%[46]e)\/?$/i;

/** Recognises requests for a plan. Its constructor refuses routes that would make one ambiguous. */
export class PlanRoutes {
  readonly #matchers: readonly Readonly<{ method: string; matches: MatchFunction<object> }>[];

  constructor(routes: readonly Route[]) {
    const plannable = routes.filter(({ role }) => role === 'plannable');
    for (const route of plannable) assertPlannable(route, routes);
    for (const route of routes.filter(({ role }) => role === 'library')) assertUnshadowed(route, routes);
    this.#matchers = plannable.map(({ method, path }) => ({
      method,
      matches: match(toPattern(path), { decode: false }),
    }));
  }

  /** The URL of the request that this one asks to preview, if it asks for that. */
  previewedUrl(method: string, url: string): string | undefined {
    const query = url.indexOf('?');
    const path = query < 0 ? url : url.slice(0, query);
    if (!PLAN_SUFFIX.test(path)) return undefined;
    const previewed = path.replace(PLAN_SUFFIX, '') || '/';
    const known = this.#matchers.some(
      (route) => shareMethod(route.method, method) && route.matches(previewed.replaceAll(/\/+/g, '/')),
    );
    return known ? previewed + url.slice(path.length) : undefined;
  }
}

/** Rewrites Fastify's own syntax for path-to-regexp. A parameter's "(regex)" is left to Fastify, which sees the replay. */
function toPattern(path: string): string {
  return path
    .replaceAll(/(?<!\\)\([^/]*\)/g, '')
    .replace(/(\/:\w+)\?$/, '{$1}')
    .replaceAll('::', '\\:')
    .replaceAll(/(?<!\\)[+![\]]/g, '\\$&');
}

function assertPlannable({ method, path, handler, streams }: Route, routes: readonly Route[]): void {
  if (streams)
    throw new Error(`${handler} streams its response, so it cannot be plannable. Remove @Plannable from it.`);
  if (toPattern(path).includes('*')) {
    throw new Error(
      `${handler} has a wildcard in ${path}, which could swallow "/plan". Use named parameters, or remove @Plannable from it.`,
    );
  }
  const planPath = `${path.replace(/\/$/, '')}/plan`;
  const rival = routes.find(
    (other) =>
      PLAN_SUFFIX.test(other.path) && shareMethod(other.method, method) && overlap(other.path, planPath),
  );
  if (rival) {
    throw new Error(
      `${rival.method} ${rival.path} (${rival.handler}) collides with the plan route of ${handler}. Rename that route, or remove @Plannable from ${handler}.`,
    );
  }
}

function assertUnshadowed({ method, path }: Route, routes: readonly Route[]): void {
  const shape = (pattern: string): string => pattern.replaceAll(/:[^/]+/g, ':').toLowerCase();
  const rival = routes.find(
    (other) =>
      other.role !== 'library' && shareMethod(other.method, method) && shape(other.path) === shape(path),
  );
  if (rival) {
    throw new Error(
      `${rival.method} ${rival.path} (${rival.handler}) collides with a plan endpoint. Move those with basePath: 'agent' in PlannableModule's options.`,
    );
  }
}

function shareMethod(a: string, b: string): boolean {
  return a === b || a === 'ALL' || b === 'ALL';
}

function overlap(a: string, b: string): boolean {
  const [left, right] = [a, b].map((path) => path.toLowerCase().split('/')) as [string[], string[]];
  return (
    left.length === right.length &&
    left.every((part, at) => part === right[at] || part.includes(':') || right[at]!.includes(':'))
  );
}
