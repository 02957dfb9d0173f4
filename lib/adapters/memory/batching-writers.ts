import { snakeCase } from '../../plan/column-names.js';
import { classSourceOf } from '../../scope/copyable.js';
import { wrapEffect, type Method } from '../../scope/effect.js';
import { membersIn, methodSourcesOf } from './class-source.js';

type Methods = readonly (readonly [name: string, source: string])[];

const BUFFERS_STREAM = /\b(buffer(Time|Count|When)|window(Time|Count)|(debounce|audit|sample)Time)\)?\(/;

const USES_TIMER = /\b(setTimeout|setInterval|setImmediate|nextTick|queueMicrotask|sleep|delay)\b/;

/** What follows `this.rows` where the whole batch is taken out. */
const EMPTIES = String.raw`(?:\.splice\(0|\s*=\s*\[]|\.length\s*=\s*0|]\s*=)`;

/** A result, an error or a wait, which the caller could not be given if the call were put off. */
const TELLS_CALLER =
  /\bthrow\b|\breturn\b(?!\s*(;|}|\n|void\b|this\.[\w$]+\(\)|new Promise\b))|\bawait\b(?!\s+(this\.[\w$]+\(\)|new Promise\b))/;

/**
 * A batching writer collects many requests' rows in an array or an RxJS buffer, and stores them on a timer. In a run, a batch would take
 * other requests' rows into the plan's transaction, or the run's rows out of it. So the methods that add to the batch
 * and flush it become effects, and are called after the commit.
 */
export function deferBatchingWriter(provider: object): void {
  const methods = [...methodSourcesOf(provider)];
  for (const [method, source] of new Map([
    ...arrayBatchMethods(provider, methods),
    ...streamBatchMethods(provider, methods),
  ])) {
    const type = snakeCase(`${provider.constructor.name}_${method}`);
    const returns = /^async\b|\breturn (this|new)\b/.test(source) ? 'promise' : 'value';
    const definition = { type, method, returns, irreversible: false, durable: false } as const;
    const value = wrapEffect(Reflect.get(provider, method) as Method, definition);
    Object.defineProperty(provider, method, { value, writable: true, configurable: true });
  }
}

function arrayBatchMethods(provider: object, methods: Methods): Methods {
  const methodOf = (name: string): Method => Reflect.get(provider, name) as Method;
  const isScheduled = methods.some(([name]) => Reflect.hasMetadata('SCHEDULER_TYPE', methodOf(name)));
  if (!isScheduled && !USES_TIMER.test(classSourceOf(provider))) return [];

  const batches = membersIn(methods.map(([, source]) => source).join('\n'), EMPTIES);
  const uses = (source: string, how: string): boolean =>
    [...membersIn(source, how)].some((field) => batches.has(field));
  const adding = methods.filter(
    ([, source]) => uses(source, String.raw`\.push\(`) && !TELLS_CALLER.test(source),
  );
  const flushing = methods.filter(([name, source]) => uses(source, EMPTIES) && methodOf(name).length === 0);
  return adding.length > 0 ? [...adding, ...flushing] : [];
}

function streamBatchMethods(provider: object, methods: Methods): Methods {
  if (!BUFFERS_STREAM.test(classSourceOf(provider))) return [];
  return methods.filter(
    ([, source]) => membersIn(source, String.raw`\.next\(`).size > 0 && !TELLS_CALLER.test(source),
  );
}
