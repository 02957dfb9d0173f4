import { match, type MatchFunction } from 'path-to-regexp';
import { refusal, type PlanError } from '../plan/problem.js';

export interface Route {
  /** In upper case, or `ALL`. */
  readonly method: string;
  /** The whole pattern, with prefix and version. */
  readonly path: string;
  /** `Class.method`. */
  readonly handler: string;
  readonly role: 'plannable' | 'library' | 'other';
  readonly streams: boolean;
  /** It needs no caller: a public route, or a plan endpoint when it is given such a route's plan. */
  readonly anonymous: boolean;
}

/** A final `/plan`, also with percent-encoded letters, which a route's parameter would decode. */
const PLAN_SUFFIX = /\/(p|%[57]0)(l|%[46]c)(a|%[46]1)(n|%[46]e)\/*$/i;

/** A query parameter that holds a path or a URL, such as `next=/billing/plan`. */
const PATH_PARAMETER = /^[^=]*=(\/|%2f|https?(:|%3a))/i;

/** A route's parameter and its regular expression, which may have groups: `:id(\d+)`. */
const PARAMETER_REGEX = /(:\w+)\((?:\\.|[^\\()]|\((?:\\.|[^\\()])*\))*\)/g;

const SAFE_METHODS = new Set(['GET', 'HEAD', 'OPTIONS']);

/** A request that asks for a plan: the URL to preview, or why there can be no plan. */
export type PlanRequest = Readonly<{ url: string } | { refusal: PlanError }>;

/** Recognises requests for a plan. Its constructor refuses routes that would make one ambiguous. */
export class PlanRoutes {
  readonly #routes: (Route & Readonly<{ matches: MatchFunction<object> }>)[];

  constructor(
    routes: readonly Route[],
    /** Whether the app has given Express or Fastify itself a route with this literal ending. */
    private readonly isPlatformRoute: (method: string, path: string) => boolean,
  ) {
    for (const route of routes.filter(({ role }) => role === 'plannable')) assertPlannable(route, routes);
    for (const route of routes.filter(({ role }) => role === 'library')) assertUnshadowed(route, routes);
    this.#routes = routes.map((route) => ({ ...route, matches: matcherOf(route) }));
  }

  /** For a plannable endpoint that no controller declares, such as GraphQL's. */
  add(route: Route): void {
    assertPlannable(route, this.#routes);
    this.#routes.push({ ...route, matches: matcherOf(route) });
  }

  isPlanEndpoint(method: string, url: string): boolean {
    const [path] = split(url);
    return (
      /\/(plans|decisions)\b/i.test(path) &&
      this.#routesFor(method, path).some(({ role }) => role === 'library')
    );
  }

  /** Undefined for a request that does not ask for a plan. One that does must never reach the app as it is. */
  planRequestOf(method: string, url: string): PlanRequest | undefined {
    const [path, query] = split(url);
    if (!PLAN_SUFFIX.test(path))
      return this.#hasPlanInQuery(method, path, query) ? { refusal: misplacedPlan() } : undefined;
    const previewed = path.replace(PLAN_SUFFIX, '') || '/';
    if (this.#isPlannable(method, previewed)) return { url: previewed + query };
    return SAFE_METHODS.has(method) || this.#takesPlanAsValue(method, previewed)
      ? undefined
      : { refusal: notPlannable() };
  }

  #isPlannable(method: string, path: string): boolean {
    return this.#routesFor(method, path).some(({ role }) => role === 'plannable');
  }

  /** As in `/docs/1?force=true/plan`, from a client that added `/plan` to the whole URL. */
  #hasPlanInQuery(method: string, path: string, query: string): boolean {
    if (!PLAN_SUFFIX.test(query)) return false;
    if (this.#isPlannable(method, path)) return true;
    return !SAFE_METHODS.has(method) && !PATH_PARAMETER.test(query.slice(query.lastIndexOf('&') + 1));
  }

  /**
   * Whether `<path>/plan` has a meaning of its own: a route spells it out, or takes it as a parameter where `<path>`
   * is no route. Middleware that is mounted by prefix does not count, since it would take it for `<path>`.
   */
  #takesPlanAsValue(method: string, path: string): boolean {
    const planPath = `${path.replace(/\/$/, '')}/plan`;
    const matching = this.#routesFor(method, planPath);
    if (matching.length === 0) return this.isPlatformRoute(method, planPath);
    return (
      matching.some((route) => PLAN_SUFFIX.test(route.path)) || this.#routesFor(method, path).length === 0
    );
  }

  #routesFor(method: string, path: string): Route[] {
    const normal = path.replaceAll(/\/+/g, '/');
    return this.#routes.filter((route) => shareMethod(route.method, method) && route.matches(normal));
  }
}

export function notPlannable(): PlanError {
  return refusal(
    'operation_not_found',
    'This asks for the plan of a route that is not plannable. Nothing was run.',
    'Add @Plannable() to its handler. If "plan" is meant as a value, declare a route whose path ends in /plan.',
  );
}

function misplacedPlan(): PlanError {
  return refusal(
    'misplaced_plan',
    'The query ends in "/plan", so this may be meant as a preview. Nothing was run.',
    'To preview, put /plan at the end of the path, before the "?". If it is part of a value, write the slash as %2F.',
  );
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

/** Rewrites Fastify's and Express 4's syntax for path-to-regexp. The app's router checks each "(regex)" at replay. */
export function toPattern(path: string): string {
  return path
    .replace(/\/(:\w+)?\(\.?\*\)$/, '/*')
    .replaceAll(PARAMETER_REGEX, '$1')
    .replaceAll(/\(([\w/-]+)\)\?/g, '{$1}')
    .replaceAll(/(?<!\\)\([^/]*\)/g, (_group, at: number) => `:"part${at}"`)
    .replace(/\*$/, '{*rest}')
    .replaceAll(/([/.]?:\w+|\w)\?/g, '{$1}')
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
