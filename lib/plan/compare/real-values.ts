import type { Capture } from '../capture.js';
import { filterInSteps, forEachInSteps, mapInSteps, type Steps } from '../pacing.js';
import { forEachNewValue } from '../unknowns/new-values.js';
import type { Constants, Provenance } from '../unknowns/provenance.js';
import { plainForm, StandIns, toRecord } from '../unknowns/stand-ins.js';
import type { Bindings } from './bindings.js';

/** The label of a made-up value whose real one is not new: the execution read it, was given it, or has it in its code. */
export function* findReused(
  planned: Capture,
  bindings: Bindings,
  provenance: Provenance,
  constants: Constants,
): Steps<string | undefined> {
  const realOf = (standIn: string): string => bindings.realOf(standIn) ?? standIn;
  const replaced = yield* filterInSteps(planned.madeUp ?? [], (standIn) => realOf(standIn) !== standIn);
  if (replaced.length === 0) return undefined;
  const originOf = yield* provenance.trace(yield* mapInSteps(replaced, realOf), constants);
  const [reused] = yield* filterInSteps(replaced, (standIn) => originOf(realOf(standIn)) === 'known');
  return reused && planned.standIns[reused];
}

/**
 * The real values that an execution must not show, though its plan could safely show where they stand. A reset token
 * would otherwise be shown in a mail's description. A value is public only as a shown key, or if it is stored in shown
 * columns and no others.
 */
export function* findSecrets({ changes }: Capture, bindings: Bindings): Steps<Capture['standIns']> {
  const secrets = new Map<string, string>();
  yield* forEachInSteps(bindings.standIns, (standIn) => {
    const isFromSequence =
      /^\d+$/.test(standIn) && !bindings.isMadeUp(standIn) && !bindings.isVolatile(standIn);
    if (!isFromSequence) secrets.set(bindings.realOf(standIn)!, 'hidden');
  });
  yield* forEachNewValue(secrets.size > 0 ? changes : [], (cell, { isKey, column }) => {
    if (isKey && column.shown) secrets.delete(cell);
  });
  if (secrets.size === 0) return {};
  const finder = new StandIns(yield* toRecord(secrets));
  const [shown, hidden] = [new Set<string>(), new Set<string>()];
  yield* forEachNewValue(changes, (cell, { column }) => {
    for (const [value] of finder.within(cell)) (column.shown ? shown : hidden).add(value);
  });
  yield* forEachInSteps([...secrets.keys()], (value) => {
    if (shown.has(plainForm(value)) && !hidden.has(plainForm(value))) secrets.delete(value);
  });
  return yield* toRecord(secrets);
}
