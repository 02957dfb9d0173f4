import { mapInSteps, paced } from '../../../plan/pacing.js';
import type { Cell, Row } from '../../../plan/table.js';
import { isDistinctive, unpadded } from '../../../plan/unknowns/tokens.js';
import type { SqlType } from '../../catalog/types.js';
import { isPredicted, sqlState } from '../../wire/errors.js';
import { checkpoint, type Prediction } from '../prediction.js';
import { recoverable } from '../rewrite/recoverable.js';
import { hasRoomFor } from './id-uses.js';
import { Guess, type LikelyIds } from './likely-ids.js';

// SQL that computes from a provisional id is evaluated twice more: with the likely ids, and with those shifted a
// little. A cell that is the same each time is known. One that differs only by the id itself keeps the provisional id.
// Any other is derived: it is unknown, and takes the value that it has with the likely ids.

/** Something to evaluate, which gives rows and changes nothing. */
export interface Evaluation<Outcome> {
  /** `copies` is for SQL that computes nothing from an id, but may put one where it does not fit. */
  readonly use: 'computes' | 'copies' | undefined;
  evaluate(): Promise<Outcome>;
  rowsOf(outcome: Outcome): readonly Row[];
  typesOf(outcome: Outcome): readonly SqlType[] | Promise<readonly SqlType[]>;
  /** How many leading cells say which row it is. */
  readonly keyWidth?: number;
}

/** A row, with the positions of its derived cells. */
export type SettledRow = Readonly<{ cells: Row; derived: readonly number[] }>;

/** `settled` is absent where the outcome is right as it is. */
export type Settled<Outcome> = Readonly<{ outcome: Outcome; settled?: readonly SettledRow[] }>;

/** One row as each evaluation gave it. `provisional` is absent if that evaluation failed. */
type Versions = Readonly<{ provisional: Row | undefined; likely: Row; shifted: Row }>;

/** A value out of range, too long or badly formed, or one that a domain's check refuses. */
const DOES_NOT_FIT = /^(22|23514)/;

export async function withDerivedValues<Outcome>(
  prediction: Prediction,
  evaluation: Evaluation<Outcome>,
): Promise<Settled<Outcome>> {
  const { connection, journal, likely } = prediction;
  if (!evaluation.use || likely.inUse) return { outcome: await evaluation.evaluate() };
  const guesses = [new Guess(likely, false), new Guess(likely, true)] as const;
  const [undo, written] = [checkpoint(prediction), journal.rows];
  let outcome: Outcome;
  try {
    outcome = await recoverable(connection, () => evaluation.evaluate());
  } catch (error) {
    if (!isPredicted(error) || !DOES_NOT_FIT.test(sqlState(error)!)) throw error;
    undo();
    const guessed = await evaluateWith(prediction, evaluation, guesses[0]);
    const shifted = await evaluateWith(prediction, evaluation, guesses[1]).catch(orElse(guessed));
    return { outcome: guessed, settled: await settle(likely, evaluation, undefined, guessed, shifted) };
  }
  // A function that has written would find its own rows if it were followed again.
  if (evaluation.use === 'copies' || journal.rows !== written) return { outcome };
  const guessed = await evaluateWith(prediction, evaluation, guesses[0]).catch(orElse(undefined));
  if (guessed === undefined) return { outcome };
  const shifted = await evaluateWith(prediction, evaluation, guesses[1]).catch(orElse(guessed));
  return { outcome, settled: await settle(likely, evaluation, outcome, guessed, shifted) };
}

function orElse<Fallback>(fallback: Fallback): (error: unknown) => Fallback {
  return (error) => {
    if (isPredicted(error)) return fallback;
    throw error;
  };
}

/** Evaluates with a guess's ids, and leaves no trace of it. */
async function evaluateWith<Outcome>(
  prediction: Prediction,
  evaluation: Evaluation<Outcome>,
  guess: Guess,
): Promise<Outcome> {
  const { connection, likely, takenRows, nested } = prediction;
  const [undo, taken, logged] = [checkpoint(prediction), takenRows.length, nested.length];
  likely.inUse = guess;
  try {
    return await recoverable(connection, () => evaluation.evaluate(), { discard: true });
  } finally {
    likely.inUse = undefined;
    [takenRows.length, nested.length] = [taken, logged];
    undo();
  }
}

/** Undefined if the evaluations did not give the same rows in the same order. */
async function settle<Outcome>(
  ids: LikelyIds,
  evaluation: Evaluation<Outcome>,
  ...outcomes: [provisional: Outcome | undefined, likely: Outcome, shifted: Outcome]
): Promise<SettledRow[] | undefined> {
  const [provisional, likely, shifted] = outcomes.map((outcome) => outcome && evaluation.rowsOf(outcome));
  const { keyWidth = 0 } = evaluation;
  const isLinedUp = (rows: readonly Row[], isShifted: boolean): boolean =>
    rows.length === (provisional ?? likely!).length &&
    (rows.length === 1 ||
      (provisional ?? likely!).every((row, at) =>
        row.every(
          (cell, place) =>
            !(place < keyWidth || ids.provisional.values.has(cell!)) ||
            ids.in(cell, isShifted) === rows[at]![place],
        ),
      ));
  await ids.load();
  if (!isLinedUp(likely!, false)) return undefined;
  const others = isLinedUp(shifted!, true) ? shifted! : undefined;
  const types = provisional ? [] : await evaluation.typesOf(outcomes[1]);
  return paced(
    mapInSteps(likely!, (row, at) =>
      settleRow(ids, types, { provisional: provisional?.[at], likely: row, shifted: others?.[at] ?? row }),
    ),
  );
}

function settleRow(ids: LikelyIds, types: readonly SqlType[], versions: Versions): SettledRow {
  const derived: number[] = [];
  const cells = versions.likely.map((likely, at) => {
    const shifted = versions.shifted[at] ?? null;
    const cell = versions.provisional
      ? versions.provisional[at]!
      : restored(ids, types[at]!, likely, shifted);
    const isExplained =
      isSameApartFromZeros(ids.in(cell), likely) &&
      (versions.shifted === versions.likely || isSameApartFromZeros(ids.in(cell, true), shifted));
    if (isExplained) return cell;
    derived.push(at);
    // A UUID or a digest is followed as any other unknown one is.
    if (likely !== null && !isDistinctive(likely)) ids.provisional.derived.add(likely);
    return likely;
  });
  return { cells, derived };
}

function isSameApartFromZeros(a: Cell, b: Cell): boolean {
  return a === b || (a !== null && b !== null && unpadded(a) === unpadded(b));
}

/** A cell with provisional ids in place of its likely ones, if its type has room for them. */
function restored(ids: LikelyIds, type: SqlType, likely: Cell, shifted: Cell): Cell {
  if (likely === null || shifted === null || likely === shifted) return likely;
  const others = shifted.match(/\d+/g) ?? [];
  let at = 0;
  const cell = likely.replaceAll(
    /\d+/g,
    (number) => ids.provisionalFor(number, others[at++] ?? '') ?? number,
  );
  return hasRoomFor(type, cell) ? cell : likely;
}
