import type { EffectCall } from '../../plan/capture.js';
import { arrayOf } from '../wire/sql.js';

/** What decides who delivers an effect, and how. */
export type EffectRoute = Pick<EffectCall, 'type' | 'target' | 'ordered'>;

/** Ends the `target` column of an effect that does not wait for the others of its plan. */
const UNORDERED = ' (unordered)';

export const IS_ORDERED = `target NOT LIKE '%${UNORDERED}'`;

export function storedTarget({ target, ordered }: EffectRoute): string {
  return ordered ? target : target + UNORDERED;
}

export function routeOf(type: string, stored: string): EffectRoute {
  const ordered = !stored.endsWith(UNORDERED);
  return { type, target: ordered ? stored : stored.slice(0, -UNORDERED.length), ordered };
}

/** A condition for the rows that have none of the routes in a parameter made by `routesValue`. */
export function hasNoRouteIn(parameter: string): string {
  return `type || ' ' || target <> ALL (${parameter}::text[])`;
}

export function routesValue(routes: readonly EffectRoute[]): string {
  return arrayOf(routes.map((route) => `${route.type} ${storedTarget(route)}`));
}
