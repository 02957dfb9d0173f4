import { types } from 'node:util';
import { isRecord } from '../../plan/json.js';
import type { TestCase } from '../test-case.js';
import type { Change } from './changes.js';
import { isReplaceable, isScalar, withEntries } from './entries.js';
import type { MemoryUse } from './preview-watch.js';
import { neighboursOf, nudged, valuesIn } from './request-values.js';

/** What lazy initialisation starts from. */
const EMPTY: readonly unknown[] = [undefined, null, false, 0, -1, ''];
const MOST_NEIGHBOURS = 4;

/**
 * The changes by a case's preview that other requests could notice. Filling an empty slot may be lazy initialisation
 * or a memo, so that counts only with evidence that the value came from the request or the database, or keeps changing.
 */
export async function findTraces(testCase: TestCase): Promise<readonly Change[]> {
  const first = (await testCase.preview()).memory!;
  for (const find of [evidentAtOnce, writtenAgain, filledFromRequest, writtenAfterAnother]) {
    const traces = await find(testCase, first);
    if (traces.length > 0) return traces;
  }
  return [];
}

function evidentAtOnce(testCase: TestCase, first: MemoryUse): readonly Change[] {
  const { app, options } = testCase;
  if (isPlainAssignment(testCase, first.lasting)) return first.lasting;
  const isRow = (value: object): boolean => app.services.app.dataSource.hasMetadata(value.constructor);
  const isEvident = (change: Change): boolean =>
    isOverwrite(change) ||
    holds(change.after, isRow) ||
    (!isNewEntry(change) && holdsAny(valuesIn(options.request), change));
  return [...buffered(first), ...settled(first).filter(isEvident)];
}

/** A memo leaves what it finds, even a wrong value. A counter or a cache that is written through does not. */
async function writtenAgain(testCase: TestCase, first: MemoryUse): Promise<readonly Change[]> {
  if (first.lasting.length === 0) return [];
  const second = await withEntries(first.lasting, nudged, () =>
    testCase.memoryUseOf(testCase.options.request),
  );
  const asAtFirst = (change: Change): Change => first.lasting.find(isSameSlot(change)) ?? change;
  if (settled(second).length > 0) return settled(second).map(asAtFirst);
  // What the first preview kept has spared the second a query, so it came from the database.
  return second.statements < first.statements ? first.lasting : [];
}

/** An entry may equal a value of the request by chance. If it came from there, another request fills it differently. */
async function filledFromRequest(testCase: TestCase, first: MemoryUse): Promise<readonly Change[]> {
  const { request } = testCase.options;
  const suspects = first.lasting.filter(
    (change) => isNewEntry(change) && holdsAny(valuesIn(request), change),
  );
  for (const neighbour of suspects.length > 0 ? neighboursOf(request, MOST_NEIGHBOURS) : []) {
    const { lasting } = await withEntries(
      suspects,
      () => undefined,
      () => testCase.memoryUseOf(neighbour),
    );
    const refilled = suspects.filter((change) =>
      lasting.some((other) => isSameSlot(change)(other) && other.after !== change.after),
    );
    if (refilled.length > 0) return refilled;
  }
  return [];
}

/** A variable may already hold the value that this request gives it. After another request, the write shows. */
async function writtenAfterAnother(testCase: TestCase, first: MemoryUse): Promise<readonly Change[]> {
  const { request, effort } = testCase.options;
  const isDue = ['first', 'only'].includes(effort) && (await testCase.preview()).inputs !== undefined;
  if (settled(first).length === 0 && !isDue) return [];
  for (const neighbour of neighboursOf(request, MOST_NEIGHBOURS)) {
    if (settled(await testCase.memoryUseOf(neighbour)).length === 0) continue;
    const overwritten = settled(await testCase.memoryUseOf(request)).filter(isOverwrite);
    if (overwritten.length > 0) return overwritten;
  }
  return [];
}

function isSameSlot({ holder, key }: Change): (other: Change) => boolean {
  return (other) => other.holder === holder && other.key === key;
}

function isNewEntry(change: Change): boolean {
  return change.before === undefined && isReplaceable(change);
}

/** Whether all that changed is one variable, which no code looks at before it sets it. */
function isPlainAssignment({ app }: TestCase, changes: readonly Change[]): boolean {
  const isPlain = ({ key, place, after }: Change): boolean =>
    place.path === changes[0]!.place.path &&
    place.path === key &&
    isScalar(after) &&
    !app.memory.functions.isTested(place);
  return changes.length > 0 && changes.every(isPlain);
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

/** Whether a value of the request was stored, alone or under its own name. */
function holdsAny(given: ReadonlySet<string>, { after }: Change): boolean {
  if (isScalar(after)) return given.has(String(after));
  const members = isRecord(after) ? Object.entries(after) : [];
  return members.some(([name, value]) => isScalar(value) && given.has(`${name}=${value}`));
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
