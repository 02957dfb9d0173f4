import type { Capture } from '../capture.js';
import { forEachInSteps, type Steps } from '../pacing.js';
import type { Constants } from '../unknowns/made-up.js';
import { forEachNewValue } from '../unknowns/new-values.js';
import { bareForm, type Provenance } from '../unknowns/provenance.js';
import { StandIns } from '../unknowns/stand-ins.js';
import type { Bindings } from './bindings.js';

/** The values that an execution has in place of these stand-ins, each with its label in the plan. */
export function* realValues(
  planned: Capture,
  bindings: Bindings,
  standIns: readonly string[] = [],
): Steps<Map<string, string>> {
  const labels = new Map<string, string>();
  yield* forEachInSteps(standIns, (standIn) => {
    const real = bindings.realOf(standIn);
    if (real && real !== standIn) labels.set(real, planned.standIns[standIn]!);
  });
  return labels;
}

/** The label of a real value that is not new: one that the execution read, was given, or has in its code. */
export function* findReused(
  real: ReadonlyMap<string, string>,
  provenance: Provenance,
  constants: Constants,
): Steps<string | undefined> {
  const values = [...real.keys()];
  const originOf = yield* provenance.trace(values);
  let reused: string | undefined;
  yield* forEachInSteps(values, (value) => {
    if (originOf(value) === 'known' || constants.has(bareForm(value))) reused ??= real.get(value);
  });
  return reused;
}

/**
 * The real values that an execution must not show, though its plan could safely show where they stand. A reset token
 * would otherwise be shown in a mail's description. A value is public only as a shown key, or if it is stored in shown
 * columns and no others.
 */
export function* findSecrets(
  real: ReadonlyMap<string, string>,
  { changes }: Capture,
): Steps<Capture['standIns']> {
  const secrets = new Map(real);
  yield* forEachNewValue(secrets.size > 0 ? changes : [], (cell, { isKey, column }) => {
    if (isKey && column.shown) secrets.delete(cell);
  });
  if (secrets.size === 0) return {};
  const finder = new StandIns(Object.fromEntries(secrets));
  const [shown, hidden] = [new Set<string>(), new Set<string>()];
  yield* forEachNewValue(changes, (cell, { column }) => {
    for (const [value] of finder.within(cell)) (column.shown ? shown : hidden).add(value);
  });
  return Object.fromEntries([...secrets].filter(([value]) => hidden.has(value) || !shown.has(value)));
}
