import { entryOf } from '../../plan/multimap.js';
import { prototypesOf } from '../../plan/plain-data.js';
import { classSourceOf } from '../../scope/copyable.js';
import type { Method } from '../../scope/effect.js';
import { patch } from '../patch.js';
import { SubmittedJob } from '../queues/submitted-job.js';
import { callsIn, membersIn, methodSourcesOf, reachedFrom } from './class-source.js';

/** What follows `this.name` where a lock changes its count, its flag or its set of keys. */
const LOCK_CHANGE = String.raw`(?:\.[\w$]+)?(?:\s*(?:\+\+|--|[-+]=|=\s*(?:true|false|null|undefined)\b)|\.delete\()`;

/** For each class, the fields that all requests must share. */
const lockFields = new WeakMap<object, Set<string>>();

/**
 * A hand-written semaphore or job queue works only if all requests share its waiting list: nobody would wake a preview
 * that waits in a copy. So its list and its count stay shared, and each job runs in the context of whoever gave it.
 * A list of data, as opposed to jobs, stays private, since another request would store that data.
 * @returns The names of the shared fields. More are added once a method turns out to be given jobs.
 */
export function shareLocks(instance: object): ReadonlySet<string> {
  const prototype = Object.getPrototypeOf(instance) as object | null;
  if (!prototype || prototypesOf(instance).length === 0) return new Set();
  return entryOf(lockFields, prototype, () => {
    const [shared, methods, source] = [new Set<string>(), methodSourcesOf(instance), classSourceOf(instance)];
    const inTurn = membersIn(source, String.raw`\.shift\(`);
    for (const [name, code] of methods) {
      const { lists, holdsResolver } = waitingListsOf(code, inTurn);
      if (lists.length === 0) continue;
      const fields = [...lists, ...countsIn([...reachedFrom(name, methods).values()].join('\n'), source)];
      const share = (): void => fields.forEach((field) => shared.add(field));
      if (holdsResolver) share();
      patch<Method>(Object.hasOwn(instance, name) ? instance : prototype, name, function (original, ...args) {
        if (!args.some(isJob)) return original.apply(this, args);
        share();
        const job = new SubmittedJob();
        return original.apply(
          this,
          args.map((argument) => (isJob(argument) ? job.bindLast(argument) : argument)),
        );
      });
    }
    return shared;
  });
}

/** Whether an object's own code may leave a promise to be settled by another of its callers, as a lock's does. */
export function mayParkCallers(instance: object): boolean {
  return callsIn(classSourceOf(instance), /\bnew Promise\(/g).some(({ inside }) =>
    /this\.[\w$]+[.[]/.test(inside),
  );
}

export function isJob(argument: unknown): argument is () => unknown {
  return typeof argument === 'function' && !String(argument).startsWith('class');
}

/** The fields in which a method leaves its caller's promise to be settled, or something that is later taken in turn. */
function waitingListsOf(
  code: string,
  inTurn: ReadonlySet<string>,
): Readonly<{ lists: string[]; holdsResolver: boolean }> {
  const lists = [...membersIn(code, String.raw`\.push\(`)].filter((field) => inTurn.has(field));
  let holdsResolver = false;
  for (const { inside: executor } of callsIn(code, /\bnew Promise\(/g)) {
    const resolver = /[\w$]+/.exec(executor.replace(/^\s*(async|function)\b/, ''))?.[0] ?? '';
    for (const { before, inside: pushed } of callsIn(executor, /\.(push|unshift|splice|add)\(/g)) {
      const words: string[] = pushed.match(/[\w$]+/g) ?? [];
      if (!words.includes(resolver)) continue;
      // A waiter holds nothing of its caller's if it has no parameter of the method in it.
      const parameters: string[] = callsIn(code, /\(/g)[0]!.inside.match(/[\w$]+/g) ?? [];
      holdsResolver ||= !words.some((word) => parameters.includes(word));
      const receiver = /[^;{}>]*$/.exec(before)![0];
      const origin = code.split(/[;\n]/).find((line) => line.includes(` ${receiver.trim()} = `)) ?? '';
      lists.push(...membersIn(receiver + origin));
    }
  }
  return { lists, holdsResolver };
}

/** The fields that some code tests, and that its class changes as a lock does. */
function countsIn(code: string, classSource: string): string[] {
  const conditions = callsIn(code, /\b(if|while)\s*\(/g).map(({ inside }) => inside);
  const changed = membersIn(classSource, LOCK_CHANGE);
  return [...membersIn(conditions.join('\n'))].filter((field) => changed.has(field));
}
