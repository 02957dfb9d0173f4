import { AsyncResource } from 'node:async_hooks';
import type { Method } from '../../scope/effect.js';
import { membersIn, methodSourcesOf } from './class-source.js';

/** A method that puts its caller on a waiting list. */
const PARKS_CALLER = /\bnew Promise\b[^]*?\bthis\.[\w$]+[^;]*?\.push\(/;

/** The same, where the list holds nothing of the caller's but the promise's `resolve`. */
const PARKS_RESOLVER = /\bnew Promise\(\s*\(?([\w$]+)[^;]*?\.push\(\s*\1\s*\)/;

/**
 * A hand-written semaphore or job queue works only if all requests share its waiting list: nobody would wake a preview
 * that waits in a copy. So the fields that it uses stay shared, and each job runs in the context of whoever gave it.
 * A list of data, as opposed to jobs, stays private, since another request would store that data.
 */
export function shareLocks(provider: object, share: (field: string) => void): void {
  const methods = methodSourcesOf(provider);
  for (const [name, source] of methods) {
    if (!PARKS_CALLER.test(source) || Object.hasOwn(provider, name)) continue;
    const members = membersIn(source);
    for (const member of members) for (const next of membersIn(methods.get(member) ?? '')) members.add(next);
    const shareAll = (): void => members.forEach((member) => share(member));
    if (PARKS_RESOLVER.test(source)) shareAll();

    const original = Reflect.get(provider, name) as Method;
    const value: Method = function (...args) {
      if (args.length === 0 || args.some(isJob)) shareAll();
      return original.apply(
        this,
        args.map((argument) => (isJob(argument) ? AsyncResource.bind(argument) : argument)),
      );
    };
    Object.defineProperty(provider, name, { value, writable: true, configurable: true });
  }
}

function isJob(argument: unknown): argument is () => unknown {
  return typeof argument === 'function' && !String(argument).startsWith('class');
}
