import type { Write } from '../../plan/capture.js';
import type { Provenance } from '../../plan/unknowns/provenance.js';
import type { Catalog } from '../catalog/catalog.js';
import { callsAny } from '../catalog/volatility.js';
import type { CheckedStatement } from '../session/run.js';
import type { Result } from '../wire/pipeline.js';

/** What a query gives is known, unless it only repeats one of its arguments, or was drawn by the database. */
export function noteQuery(
  provenance: Provenance,
  catalog: Catalog,
  { values, parts }: CheckedStatement,
  { fields, rows }: Result,
): void {
  if (rows.length === 0) return;
  const isStored = fields.map(({ tableID }) => tableID !== 0);
  if (isStored.every(Boolean)) return provenance.note('known', () => rows);
  provenance.note('known', () => rows.map((row) => row.filter((_cell, at) => isStored[at])));
  provenance.note('sent', () => {
    if (callsAny(catalog, parts, 'random')) return rows;
    const given = new Set(values);
    return rows.map((row) => row.filter((cell) => given.has(cell)));
  });
  provenance.note('known', () => rows);
}

/** The rows that a write found were there before its arguments, and what it returns comes after them. */
export function noteWrite(
  provenance: Provenance,
  { statement, values }: CheckedStatement,
  writes: readonly Write[],
  result: Result,
): void {
  for (const { rows } of writes) provenance.note('known', () => rows.map(({ before }) => before ?? []));
  provenance.note('sent', () => [[statement.text, ...values]]);
  provenance.note('known', () => result.rows);
}
