import assert from 'node:assert/strict';
import type { ChangeGroup } from 'nestjs-plannable';
import type { Client } from './client.js';
import type { DiffGroup } from './dry-run.js';

/** Throws unless the library, over all its pages, and the baseline give the same changes, and as many as expected. */
export async function assertAgreement(
  client: Client,
  changes: readonly ChangeGroup[],
  baseline: readonly DiffGroup[],
  changedRows: number,
): Promise<void> {
  const pages = [...changes];
  for (const { next } of pages) if (next) pages.push(await client.send<ChangeGroup>('GET', next));

  const [actual, expected] = [linesOf(pages), linesOf(baseline)];
  assert.equal(
    expected.length,
    changedRows,
    `The baseline found ${expected.length} changes, not ${changedRows}.`,
  );
  assert.equal(actual.length, changedRows, `The library found ${actual.length} changes, not ${changedRows}.`);
  for (const [at, line] of actual.entries()) assert.equal(line, expected[at]);
}

/** A new row's id is left out: a plan does not know it, and each dry run draws another. */
function linesOf(groups: readonly DiffGroup[]): string[] {
  return groups
    .flatMap(({ table, action, rows }) =>
      rows.map(({ key, before, after }) =>
        JSON.stringify([
          table,
          action,
          action === 'insert' ? { ...after, id: null } : { key, before, after },
        ]),
      ),
    )
    .sort();
}
