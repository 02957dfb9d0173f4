import type { Services } from '../../lifecycle/services.js';

export type RouteParams = Readonly<Record<string, unknown>>;

/** Links for one request: where the global prefix or `basePath` has a parameter, they carry the request's value. */
export function withLinksFor(services: Services, params: RouteParams): Services {
  const plansPath = services.plansPath.replaceAll(/:(\w+)(\([^/]*\))?/g, (pattern, name: string) => {
    const value = params[name];
    return typeof value === 'string' ? encodeURIComponent(value) : pattern;
  });
  return { ...services, plansPath };
}
