import { isObservable } from 'rxjs';
import { snakeCase } from '../../plan/column-names.js';
import { classSourceOf } from '../../scope/copyable.js';
import { wrapEffect, type Method } from '../../scope/effect.js';
import { membersIn, methodSourcesOf, reachedFrom, type MethodSources } from './class-source.js';
import { isJob } from './hand-written-locks.js';

const SCHEDULES =
  /\b(setTimeout|setInterval|setImmediate|nextTick|queueMicrotask|sleep|delay|debounce|throttle)\b/;
const BUFFERS_STREAM = /\b(buffer(Time|Count|When)|window(Time|Count)|(debounce|audit|sample)Time)\)?\(/;

/** A result, an error or a wait, which the caller could not be given if the call were put off. */
const TELLS_CALLER =
  /\bthrow\b|\breturn\b(?!\s*(;|}|\n|void\b|this\.[\w$]+\(\)|new Promise\b))|\bawait\b(?!\s+(this\.[\w$]+\(\)|new Promise\b))/;

/** Code that hands something on to be stored, as opposed to only working with it in memory. */
const HANDS_ON =
  /\b(await|void)\b|\.(then|catch)\(|\bthis\.[\w$.]+(?<!\.(splice|shift|push|slice|map|filter|reduce))\(|\(this\.[\w$]+,/;

/**
 * A batching writer collects many requests' rows in an array or an RxJS buffer, and stores them later. In a run, a batch
 * would take other requests' rows into the plan's transaction, or the run's rows out of it. So the methods that add to
 * the batch and flush it become effects, and are called after the commit.
 */
export function deferBatchingWriter(writer: object, lockFields: ReadonlySet<string>): void {
  const methods = methodSourcesOf(writer);
  const flushed = [...methods.values()].flatMap(arraysFlushedBy);
  const isJobQueue = (): boolean => flushed.some((field) => lockFields.has(field));
  for (const method of new Set([
    ...arrayBatchMethods(writer, methods),
    ...streamBatchMethods(writer, methods),
  ])) {
    const original = Reflect.get(writer, method) as Method;
    const type = snakeCase(`${writer.constructor.name}_${method}`);
    const returns = /^async\b|\breturn (this|new)\b/.test(methods.get(method)!) ? 'promise' : 'value';
    const effect = wrapEffect(original, { type, method, returns, irreversible: false, durable: false });
    // A queue of jobs looks the same, and `shareLocks` keeps those in the plan.
    const value: Method = (...args) =>
      (isJobQueue() || args.some(isJob) ? original : effect).apply(writer, args);
    Object.defineProperty(writer, method, { value, writable: true, configurable: true });
  }
}

function arrayBatchMethods(writer: object, methods: MethodSources): string[] {
  const [source, names] = [classSourceOf(writer), [...methods.keys()]];
  const methodOf = (name: string): Method => Reflect.get(writer, name) as Method;
  const outsideMethods = [...methods.values()].reduce((rest, method) => rest.replace(method, ''), source);
  const batches = new Set([...methods.values(), outsideMethods].flatMap(arraysFlushedBy));
  if (batches.size === 0) return [];
  const flushing = names.filter(
    (name) => arraysFlushedBy(methods.get(name)!).length > 0 && methodOf(name).length === 0,
  );
  const isScheduled =
    SCHEDULES.test(source) || names.some((name) => Reflect.hasMetadata('SCHEDULER_TYPE', methodOf(name)));

  const unflushing = new Map(
    [...methods].map(([name, code]) => [name, flushing.includes(name) || !source.includes(code) ? '' : code]),
  );
  const adding = names.filter((name) => {
    const [code, reached] = [methods.get(name)!, reachedFrom(name, unflushing)];
    const adds = [...membersIn(code, String.raw`\.push\(`)].some((field) => batches.has(field));
    const flushesItself = isScheduled || flushing.some((flush) => reached.has(flush));
    return (
      adds &&
      flushesItself &&
      !TELLS_CALLER.test(code) &&
      ![...reached.values()].some((each) => /\bthrow\b/.test(each))
    );
  });
  return adding.length > 0 ? [...adding, ...flushing] : [];
}

/** The arrays whose rows some code takes out and hands on. Those that it only discards, or returns, do not count. */
function arraysFlushedBy(code: string): string[] {
  if (!HANDS_ON.test(code)) return [];
  const isRead = (field: string): boolean =>
    new RegExp(
      String.raw`([=([,]|\.\.\.)\s*this\.${field.replaceAll('$', '\\$')}(\s*[;,)\]\n]|\.(slice|map)\()|\{ ${field} } = this`,
    ).test(code);
  const taken = membersIn(
    code.replaceAll(/(return|[;{}])\s+this\.[\w$]+\.(splice|shift)\(/g, ''),
    String.raw`\.(?:splice\(0|shift\(\))`,
  );
  return [
    ...taken,
    ...[...membersIn(code, String.raw`(?:\s*=\s*\[]|\.length\s*=\s*0|]\s*=)`)].filter(isRead),
  ];
}

/** The methods that do nothing but send to a `Subject`. A `BehaviorSubject` is a value that its class reads back. */
function streamBatchMethods(writer: object, methods: MethodSources): string[] {
  if (!BUFFERS_STREAM.test(classSourceOf(writer))) return [];
  const isPlainSubject = (field: string): boolean =>
    isObservable(Reflect.get(writer, field)) && !('getValue' in (Reflect.get(writer, field) as object));
  return [...methods].flatMap(([name, code]) => {
    const subjects = [...membersIn(code, String.raw`\.next\(`)];
    const onlySends =
      subjects.length > 0 && subjects.length === membersIn(code).size && subjects.every(isPlainSubject);
    return onlySends && !TELLS_CALLER.test(code) ? [name] : [];
  });
}
