import { toJson } from '../plan/json.js';
import { entryOf } from '../plan/multimap.js';
import { currentContext, outsideScope } from '../scope/context.js';
import type { Scope } from '../scope/scope.js';
import { guardingScope } from './network/exemptions.js';
import { patch } from './patch.js';

type Callback = (error?: unknown, result?: unknown) => void;
type Method = (this: object, ...args: unknown[]) => unknown;

/** For each run, the sessions that it has saved, and as null those that it has destroyed. */
const written = new WeakMap<Scope, Map<unknown, unknown>>();

/**
 * Holds a run's writes to the store of express-session or @fastify/session until the commit. That covers `save`,
 * `destroy` and `regenerate`, of the request's own session or of any other. Each method takes a callback last.
 */
export function guardSessionStore(store: object): void {
  const intercept = (
    name: string,
    answer: (scope: Scope, args: unknown[], call: () => Promise<unknown>) => unknown,
  ): void => {
    if (typeof Reflect.get(store, name) !== 'function') return;
    patch<Method>(store, name, function (original, ...given) {
      const scope = guardingScope() ?? currentContext()?.savingFor;
      if (!scope || scope.committed) return original.apply(this, given);
      const args = given.filter((argument) => argument !== undefined && typeof argument !== 'function');
      const call = (): Promise<unknown> =>
        new Promise((resolve, reject) => {
          const done: Callback = (error, result) => (error ? reject(error as Error) : resolve(result));
          outsideScope(() => original.call(this, ...args, done));
        });
      const reply = scope.closed
        ? scope.late('A use of the session store', call)
        : Promise.resolve(answer(scope, args, call));
      const callback = given.find((argument) => typeof argument === 'function') as Callback | undefined;
      // A store's own methods are async in some versions, and their callers may await them.
      return callback ? void reply.then((result) => callback(null, result), callback) : reply;
    });
  };
  const writtenBy = (scope: Scope): Map<unknown, unknown> => entryOf(written, scope, () => new Map());

  for (const name of ['set', 'compareAndSet', 'destroy', 'touch', 'clear']) {
    intercept(name, (scope, args, call) => {
      if (name !== 'touch') writtenBy(scope).set(args[0], name === 'destroy' ? null : args.at(-1));
      scope.withhold(call);
    });
  }
  for (const name of ['get', 'all', 'length']) {
    intercept(name, (scope, [id], call) =>
      name === 'get' && writtenBy(scope).has(id) ? toJson(writtenBy(scope).get(id)) : scope.track(call),
    );
  }
}
