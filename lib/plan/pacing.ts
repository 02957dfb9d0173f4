import { entryOf } from './multimap.js';

// A plan of 100,000 rows takes seconds of work. That is done in steps, so that other requests are served in between.

/** Work that yields wherever it may be interrupted. Run it with `paced`, or inside other steps with `yield*`. */
export type Steps<Result = void> = Generator<void, Result, void>;

const ITEMS_PER_STEP = 128;
const SORTED_PER_STEP = 1024;

/** Milliseconds of work in one turn of the event loop, and the least and most of rest after it. */
const [TURN_LENGTH, SHORTEST_REST, LONGEST_REST] = [1, 1, 50];

/** The rest for each millisecond by which a turn ran over. */
const REST_PER_OVERRUN = 6;

/** For this many milliseconds after another request has come, large plans rest between their turns. */
const BUSY_SPELL = 20;

const { setImmediate, setTimeout } = globalThis;

let latestTurn = Promise.resolve();
let turnStartedAt = 0;
let hasNewRequest = false;
let busyUntil = 0;

export function noteOtherRequest(): void {
  hasNewRequest = true;
}

/** Resolves in a turn of the event loop that no other large plan has, so that several hold it no longer than one. */
export function nextTurn(): Promise<void> {
  return (latestTurn = latestTurn.then(giveWay));
}

/**
 * A rest leaves the processor to other requests' queries. A turn runs over when the garbage collector is behind, and
 * then every request pays for its catching up, so a longer rest lets it do that in its own threads.
 */
async function giveWay(): Promise<void> {
  const now = performance.now();
  if (hasNewRequest && now - turnStartedAt < BUSY_SPELL) busyUntil = now + BUSY_SPELL;
  hasNewRequest = false;
  const wanted = (now - turnStartedAt - TURN_LENGTH) * REST_PER_OVERRUN;
  const rest = Math.min(Math.max(Math.round(wanted), SHORTEST_REST), LONGEST_REST);
  await new Promise((resolve) => (now < busyUntil ? setTimeout(resolve, rest) : setImmediate(resolve)));
  turnStartedAt = performance.now();
}

/** Runs steps, and lets the event loop turn between them. Small work is finished at once. */
export async function paced<Result>(steps: Steps<Result>): Promise<Result> {
  for (let step = steps.next(); ; step = steps.next()) {
    if (step.done) return step.value;
    if (performance.now() - turnStartedAt > TURN_LENGTH) await nextTurn();
  }
}

/** Runs steps without a break. */
export function atOnce<Result>(steps: Steps<Result>): Result {
  for (let step = steps.next(); ; step = steps.next()) if (step.done) return step.value;
}

export function* forEachInSteps<Item>(
  items: readonly Item[],
  visit: (item: Item, at: number) => void,
): Steps {
  for (let from = 0; from < items.length; from += ITEMS_PER_STEP) {
    if (from > 0) yield;
    // The inner loop is a function of its own, since V8 does not optimise a generator while it runs.
    visitRange(items, from, Math.min(from + ITEMS_PER_STEP, items.length), visit);
  }
}

export function* mapInSteps<Item, Result>(
  items: readonly Item[],
  convert: (item: Item, at: number) => Result,
): Steps<Result[]> {
  const results: Result[] = [];
  yield* forEachInSteps(items, (item, at) => void results.push(convert(item, at)));
  return results;
}

export function* filterInSteps<Item>(
  items: readonly Item[],
  test: (item: Item, at: number) => unknown,
): Steps<Item[]> {
  const kept: Item[] = [];
  yield* forEachInSteps(items, (item, at) => test(item, at) && kept.push(item));
  return kept;
}

export function* groupInSteps<Key, Item>(
  items: readonly Item[],
  keyOf: (item: Item) => Key,
): Steps<Map<Key, Item[]>> {
  const groups = new Map<Key, Item[]>();
  yield* forEachInSteps(items, (item) => entryOf(groups, keyOf(item), () => []).push(item));
  return groups;
}

/** A merge sort, in the order of `toSorted()`. */
export function* sortInSteps(texts: readonly string[]): Steps<string[]> {
  if (texts.length <= SORTED_PER_STEP) return texts.toSorted();
  yield;
  const middle = texts.length >> 1;
  const [left, right] = [yield* sortInSteps(texts.slice(0, middle)), yield* sortInSteps(texts.slice(middle))];
  let [l, r] = [0, 0];
  return yield* mapInSteps(texts, () =>
    r === right.length || (l < left.length && left[l]! <= right[r]!) ? left[l++]! : right[r++]!,
  );
}

function visitRange<Item>(
  items: readonly Item[],
  from: number,
  to: number,
  visit: (item: Item, at: number) => void,
): void {
  for (let at = from; at < to; at++) visit(items[at]!, at);
}
