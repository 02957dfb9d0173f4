import { unsupported } from '../errors.js';
import { stillAttached, type Child, type Reaction } from './cascade.js';
import type { Firing, Prediction } from './prediction.js';
import { keyText, stillReferenced } from './violations.js';

/** Finds the foreign-key actions of the same round that delete a child, or point it elsewhere. */
export type Releases = (reaction: Reaction, child: Child) => readonly Firing[];

/**
 * Raises the error of `RESTRICT` or `NO ACTION` for children that are still there when the key has its turn.
 * One that another key removes in the same round is gone in time only if that key acts first.
 */
export async function enforceRestriction(
  prediction: Prediction,
  reaction: Reaction,
  children: readonly Child[],
  releases: Releases,
): Promise<void> {
  if (children.length === 0) return;
  const { reference, action } = reaction;
  const { key, parent, child } = reference;
  const oldRows = children.map((found) => found.parent.before!);
  // NO ACTION is content if another row has taken the key over.
  const vacated =
    action === 'restrict' || reaction.deleted
      ? new Set(oldRows)
      : await reference.withoutParent(prediction, parent, oldRows);

  let uncertain = false;
  for (const found of children.filter(({ parent: { before } }) => vacated.has(before!))) {
    const orders = stillAttached(prediction, reference, found)
      ? []
      : releases(reaction, found).map((release) => order(release, found));
    if (orders.some((sign) => sign < 0)) continue;
    uncertain ||= orders.includes(0);
    if (orders.includes(0)) continue;
    const code =
      action === 'restrict' && prediction.catalog.cache.serverVersion >= 180_000 ? '23001' : '23503';
    throw stillReferenced(
      code,
      key,
      parent.table,
      child.table,
      keyText(parent.table, parent.columns, found.parent.before!),
    );
  }
  if (uncertain) {
    throw unsupported(
      `A cascade that satisfies ${key.name} only if PostgreSQL takes the rows in a lucky order`,
      `Delete the rows of ${child.table.name} first, or make the key DEFERRABLE INITIALLY DEFERRED.`,
    );
  }
}

/** Negative if `a` comes first, positive if `b` does, and zero if that depends on the order of rows. */
function order(a: Firing, b: Firing): number {
  if (a.parent === b.parent) return a.rank - b.rank;
  return a.parent.origin && b.parent.origin ? order(a.parent.origin, b.parent.origin) : 0;
}
