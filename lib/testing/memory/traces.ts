import { types } from 'node:util';
import { isRecord } from '../../plan/json.js';
import type { TestCase } from '../test-case.js';
import type { Change } from './changes.js';
import { briefly, describePlace } from './place.js';
import type { MemoryUse } from './preview-watch.js';
import { neighboursOf, nudged, valuesIn } from './request-values.js';

/** What lazy initialisation starts from. */
const EMPTY: readonly unknown[] = [undefined, null, false, 0, -1, ''];
const MOST_NEIGHBOURS = 4;
const MOST_SHOWN = 3;

/**
 * The changes by a case's preview that other requests could notice. Filling an empty slot may be lazy initialisation
 * or a memo, so that counts only with evidence that the value came from the request or the database, or keeps changing.
 */
export async function findTraces(testCase: TestCase): Promise<readonly Change[]> {
  const { request } = testCase.options;
  const { memory: first, inputs } = await testCase.preview();
  const given = valuesIn(request);
  const isRow = (value: object): boolean =>
    testCase.app.services.app.dataSource.hasMetadata(value.constructor);
  const certain = [
    ...buffered(first!),
    ...settled(first!).filter(
      (change) => isOverwrite(change) || holdsAny(given, change) || holds(change.after, isRow),
    ),
  ];
  if (certain.length > 0) return certain;

  if (first!.lasting.length > 0) {
    if (isPlainAssignment(testCase, first!.lasting)) return first!.lasting;
    const second = await withOtherValues(settled(first!), () => testCase.memoryUseOf(request));
    if (settled(second).length > 0) return settled(second);
    // What the first preview kept has spared the second a query, so it came from the database.
    if (second.statements < first!.statements) return first!.lasting;
  }
  // A variable may already hold the value that this request gives it. After another request, the write shows.
  const isFirstOfRun = inputs !== undefined && ['first', 'only'].includes(testCase.options.effort);
  if (settled(first!).length === 0 && !isFirstOfRun) return [];
  for (const neighbour of neighboursOf(request, MOST_NEIGHBOURS)) {
    if (settled(await testCase.memoryUseOf(neighbour)).length === 0) continue;
    const overwritten = settled(await testCase.memoryUseOf(request)).filter(isOverwrite);
    if (overwritten.length > 0) return overwritten;
  }
  return [];
}

/** One line for each of the first few places. */
export function describeChanges(changes: readonly Change[]): string {
  const lines = new Map<string, string>();
  for (const { place, before, after } of changes) {
    const [was, is] = [briefly(before), briefly(after)];
    const what = before === undefined || was === is ? `was set to ${is}` : `went from ${was} to ${is}`;
    if (!lines.has(place.path)) lines.set(place.path, `- ${describePlace(place)} ${what}`);
    if (lines.size === MOST_SHOWN) break;
  }
  return [...lines.values()].join('\n');
}

/** Whether all that changed is one variable, which no code looks at before it sets it. */
function isPlainAssignment({ app }: TestCase, changes: readonly Change[]): boolean {
  const isPlain = ({ key, place, after }: Change): boolean =>
    place.path === changes[0]!.place.path &&
    place.path === key &&
    isScalar(after) &&
    !app.memory.functions.isTested(place);
  return changes.every(isPlain);
}

/**
 * Runs `preview` with a slightly different number or text in each of these entries and properties, and then puts the
 * right ones back. A memo leaves what it finds, and a cache that is written through replaces it.
 */
async function withOtherValues<T>(changes: readonly Change[], preview: () => Promise<T>): Promise<T> {
  const read = ({ holder, key }: Change): unknown =>
    types.isMap(holder) ? holder.get(key) : Reflect.getOwnPropertyDescriptor(holder, String(key))?.value;
  const write = ({ holder, key }: Change, value: unknown): unknown =>
    types.isMap(holder) ? holder.set(key, value) : Reflect.set(holder, String(key), value);
  const altered = changes.filter((change) => isScalar(change.after) && read(change) === change.after);
  for (const change of altered) write(change, nudged(change.after as string | number));
  return preview().finally(() => altered.forEach((change) => write(change, change.after)));
}

/** Leaves out promises: a lock that is a chain of them changes with every use, and holds nothing. */
function settled({ lasting }: MemoryUse): Change[] {
  return lasting.filter(({ before, after }) => !types.isPromise(after ?? before));
}

function isOverwrite({ before }: Change): boolean {
  return !EMPTY.includes(before) && !(Array.isArray(before) && before.length === 0);
}

/**
 * Data that waited in a shared array and was taken out again. Whoever flushes it writes it, in their own run. Items
 * with functions may be a lock's waiters, which are harmless.
 */
function buffered({ passing, lasting }: MemoryUse): Change[] {
  const isData = (value: unknown): boolean =>
    value !== undefined && !holds(value, (part) => typeof part === 'function' || types.isPromise(part));
  const kept = new Set(lasting.map(({ holder }) => holder));
  return passing.filter(({ holder, after }) => Array.isArray(holder) && !kept.has(holder) && isData(after));
}

/** Whether a value of the request was stored, alone or under its own name. A memo may map a value to itself. */
function holdsAny(given: ReadonlySet<string>, { holder, key, after }: Change): boolean {
  if (isScalar(after))
    return (types.isSet(holder) || String(key) !== String(after)) && given.has(String(after));
  const members = isRecord(after) ? Object.entries(after) : [];
  return members.some(([name, value]) => isScalar(value) && given.has(`${name}=${value}`));
}

function isScalar(value: unknown): value is string | number {
  return typeof value === 'string' || typeof value === 'number';
}

function holds(value: unknown, matches: (part: object) => boolean, depth = 2): boolean {
  if (Object(value) !== value || types.isProxy(value)) return false;
  if (matches(value as object)) return true;
  if (depth === 0 || ArrayBuffer.isView(value)) return false;
  const parts: unknown[] =
    types.isMap(value) || types.isSet(value)
      ? [...value.values()]
      : Object.values(Object.getOwnPropertyDescriptors(value)).map((property): unknown => property.value);
  return parts.some((part) => holds(part, matches, depth - 1));
}
