import type { Capture } from '../capture.js';
import { forEachInSteps, type Steps } from '../pacing.js';
import { findMadeUp } from './made-up.js';
import { forEachNewValue, type ColumnPlace } from './new-values.js';
import type { Constants, Provenance } from './provenance.js';
import { forEachToken, type Place } from './random-tokens.js';
import { toRecord } from './stand-ins.js';
import { isDistinctive } from './tokens.js';

/** A shorter value of a volatile column is not followed, since it would be found elsewhere by chance. */
const SHORTEST_FOLLOWED = 4;

/** Nor is a date, which is also the start of each of that day's times. */
const DATE = /^\d{4}-\d\d-\d\d/;

interface Origins {
  /** The values given out in place of sequence values. */
  readonly provisional: ReadonlySet<string>;
  /** The values computed from those. They are followed as the values of a volatile column are. */
  readonly derived?: ReadonlySet<string>;
  readonly provenance: Provenance;
  readonly constants: Constants;
}

/** Labels the values of a preview that execution will generate anew: `order#1`, `order#1.token`. */
export function* findStandIns(
  capture: Pick<Capture, 'changes' | 'effects'>,
  { provisional, derived = new Set(), provenance, constants }: Origins,
): Steps<Pick<Capture, 'standIns' | 'madeUp' | 'volatile'>> {
  const labels = yield* findMadeUp(capture, provenance, constants);
  const madeUp = new Set(labels.keys());
  /** A value that several volatile cells share has no label, since they need not share one again. */
  const volatile = new Map<string, string | null>();

  yield* forEachNewValue(capture.changes, (cell, place, ordinal, isUnknown) => {
    const { column, isKey } = place;
    if (column.kind === 'timestamp') return;
    const label = (): unknown => labels.has(cell) || labels.set(cell, place.label(ordinal));
    if (column.serial && provisional.has(cell)) {
      madeUp.delete(cell);
      label();
    } else if (derived.has(cell) && isFollowedWhenDerived(cell, place, isUnknown)) {
      // Copies of it are the same value again, so the first place names it.
      if (!volatile.has(cell)) volatile.set(cell, place.label(ordinal));
    } else if (
      isUnknown &&
      (column.volatile || isKey) &&
      (column.kind === 'text' || column.kind === 'number')
    ) {
      if (isDistinctive(cell)) label();
      const isFollowed = ((isKey && column.volatile) || cell.length >= SHORTEST_FOLLOWED) && !DATE.test(cell);
      if (!isFollowed || (!column.volatile && labels.has(cell)) || (column.references && volatile.has(cell)))
        return;
      volatile.set(cell, volatile.has(cell) ? null : place.label(ordinal));
    } else if (isUnknown && (isDistinctive(cell) || isOneRandomToken(cell, place))) label();
  });
  yield* forEachInSteps([...volatile], ([value, label]) => {
    if (label === null || provisional.has(value)) return void volatile.delete(value);
    if (!labels.has(value)) labels.set(value, label);
    madeUp.delete(value);
  });
  let unstored = 0;
  yield* forEachInSteps([...provisional], (value) => {
    madeUp.delete(value);
    if (!labels.has(value)) labels.set(value, `sequence#${++unstored}`);
  });
  return { standIns: yield* toRecord(labels), madeUp: [...madeUp], volatile: [...volatile.keys()] };
}

/** A number may be found elsewhere by chance, so a code must have more than digits unless its own cell is unknown. */
function isFollowedWhenDerived(cell: string, { column }: ColumnPlace, isUnknown: boolean): boolean {
  if (cell.length < SHORTEST_FOLLOWED || DATE.test(cell) || isDistinctive(cell)) return false;
  return (
    (column.kind === 'text' || column.kind === 'number') &&
    /\d/.test(cell) &&
    (isUnknown || /[^\d.]/.test(cell))
  );
}

function isOneRandomToken(cell: string, place: Place): boolean {
  let found = false;
  forEachToken(cell, place, (token, looksRandom) => (found ||= looksRandom && token === cell));
  return found;
}
