import { snakeCase } from '../../plan/column-names.js';
import { classSourceOf } from '../../scope/copyable.js';
import { wrapEffect, type Method } from '../../scope/effect.js';
import { membersIn, methodSourcesOf } from './class-source.js';

const USES_TIMER = /\b(setTimeout|setInterval|setImmediate|nextTick|queueMicrotask|sleep|delay)\b/;

/** What follows `this.rows` where the whole batch is taken out. */
const EMPTIES = String.raw`(?:\.splice\(0|\s*=\s*\[]|\.length\s*=\s*0|]\s*=)`;

/** A result, an error or a wait, which the caller could not be given if the call were put off. */
const TELLS_CALLER =
  /\bthrow\b|\breturn\b(?!\s*(;|}|\n|void\b|this\.[\w$]+\(\)|new Promise\b))|\bawait\b(?!\s+(this\.[\w$]+\(\)|new Promise\b))/;

/**
 * A batching writer collects many requests' rows in an array, and stores them on a timer. In a run, a batch would take
 * other requests' rows into the plan's transaction, or the run's rows out of it. So the methods that add to the batch
 * and flush it become effects, and are called after the commit.
 */
export function deferBatchingWriter(provider: object): void {
  const methods = [...methodSourcesOf(provider)];
  const methodOf = (name: string): Method => Reflect.get(provider, name) as Method;
  const isScheduled = methods.some(
    ([name, source]) => USES_TIMER.test(source) || Reflect.hasMetadata('SCHEDULER_TYPE', methodOf(name)),
  );
  if (!isScheduled && !USES_TIMER.test(classSourceOf(provider))) return;

  const batches = membersIn(methods.map(([, source]) => source).join('\n'), EMPTIES);
  const uses = (source: string, how: string): boolean =>
    [...membersIn(source, how)].some((field) => batches.has(field));
  const adding = methods.filter(
    ([, source]) => uses(source, String.raw`\.push\(`) && !TELLS_CALLER.test(source),
  );
  if (adding.length === 0) return;
  const flushing = methods.filter(([name, source]) => uses(source, EMPTIES) && methodOf(name).length === 0);

  for (const [method, source] of new Map([...adding, ...flushing])) {
    const type = snakeCase(`${provider.constructor.name}_${method}`);
    const returns = /^async\b|\breturn (this|new)\b/.test(source) ? 'promise' : 'value';
    const effect = wrapEffect(methodOf(method), {
      type,
      method,
      returns,
      irreversible: false,
      durable: false,
    });
    Object.defineProperty(provider, method, { value: effect, writable: true, configurable: true });
  }
}
