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

const SAFE_METHODS = new Set(['GET', 'HEAD', 'OPTIONS']);

export interface AskedPreview {
  /** Of the request to preview. */
  readonly url: string;
  readonly plannable: boolean;
}

/** Recognises requests for a plan. Its constructor refuses routes that would make one ambiguous. */
export class PlanRoutes {
  readonly #routes: readonly (Route & Readonly<{ matches: MatchFunction<object> }>)[];

  constructor(routes: readonly Route[]) {
    for (const route of routes.filter(({ role }) => role === 'plannable')) assertPlannable(route, routes);
    for (const route of routes.filter(({ role }) => role === 'library')) assertUnshadowed(route, routes);
    this.#routes = routes.map((route) => ({ ...route, matches: matcherOf(route) }));
  }

  isPlanEndpoint(method: string, url: string): boolean {
    const [path] = split(url);
    return path.includes('/plans/') && this.#taking(method, path).some(({ role }) => role === 'library');
  }

  /**
   * What a request asks to preview, if it asks for that. A route that is not plannable counts only where a
   * parameter or a wildcard would otherwise take "plan" for a value, and write.
   */
  previewOf(method: string, url: string): AskedPreview | undefined {
    const [path, query] = split(url);
    if (!PLAN_SUFFIX.test(path)) return undefined;
    const previewed = path.replace(PLAN_SUFFIX, '') || '/';
    const targets = this.#taking(method, previewed);
    const plannable = targets.some(({ role }) => role === 'plannable');
    const asked = plannable || (targets.length > 0 && this.#writesByMistake(method, `${previewed}/plan`));
    return asked ? { url: previewed + query, plannable } : undefined;
  }

  #writesByMistake(method: string, planPath: string): boolean {
    if (SAFE_METHODS.has(method)) return false;
    const takers = this.#taking(method, planPath);
    return takers.length > 0 && !takers.some(({ path }) => PLAN_SUFFIX.test(path));
  }

  #taking(method: string, path: string): Route[] {
    const normal = path.replaceAll(/\/+/g, '/');
    return this.#routes.filter((route) => shareMethod(route.method, method) && route.matches(normal));
  }
}

/** The path and what follows it. Routers also accept a whole URL, as a client sends it to a proxy. */
function split(url: string): [path: string, rest: string] {
  const [, path, rest] = /^(?:https?:\/\/[^/?#]*)?([^?#]*)(.*)$/is.exec(url)!;
  return [path!, rest!];
}

function matcherOf({ path, role }: Route): MatchFunction<object> {
  try {
    return match(toPattern(path), { decode: false });
  } catch (error) {
    // A pattern that only the app's router can read must not stop an app that never plans that route.
    if (role === 'other') return () => false;
    throw error;
  }
}

/** Rewrites Fastify's and Express 4's syntax for path-to-regexp. A parameter's "(regex)" is left to Fastify, which sees the replay. */
export function toPattern(path: string): string {
  return path
    .replace(/\/\(\.\*\)$/, '/*')
    .replaceAll(/(?<!\\)\([^/]*\)/g, '')
    .replace(/\*$/, '{*rest}')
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
