// Brings two dumps and a plan to one form, so that toEqual can tell whether they say the same.
import type { Execution, Plan } from 'nestjs-plannable';
import type { Dump, DumpedRow } from '../support/dump.js';

type Fields = Record<string, unknown>;

interface RowChange {
  readonly before: Fields | null;
  readonly after: Fields | null;
}

/** By `table action`, in order of id. An update holds its id and the columns that changed. */
export type RowChanges = Record<string, RowChange[]>;

export const TIMESTAMP = /^\d{4}-\d\d-\d\d[ T]\d\d:\d\d/;

export function changesBetween(earlier: Dump, later: Dump): RowChanges {
  const changes: RowChanges = {};
  for (const [table, rows] of Object.entries(later.tables)) {
    const [old, current] = [byId(earlier.tables[table] ?? []), byId(rows)];
    const add = (action: string, before: DumpedRow | null, after: DumpedRow | null): void => {
      (changes[`${table.replace(/^public\./, '')} ${action}`] ??= []).push({
        before: before && mapValues(before, fromText),
        after: after && mapValues(after, fromText),
      });
    };
    for (const [id, before] of old) if (!current.has(id)) add('delete', before, null);
    for (const [id, after] of current) {
      const before = old.get(id);
      const changed = Object.keys(after).filter((column) => before?.[column] !== after[column]);
      if (!before) add('insert', null, after);
      else if (changed.length > 0)
        add('update', pick(before, ['id', ...changed]), pick(after, ['id', ...changed]));
    }
  }
  return changes;
}

/** What a plan calls unknown matches any value. An execution gets no such allowance. */
export function changesIn({ mode, changes: groups }: Plan | Execution): RowChanges {
  const open = (value: unknown): unknown => {
    if (typeof value !== 'object' || value === null) return value;
    return mode === 'preview' && '$unknown' in value ? expect.anything() : mapValues(value, open);
  };
  const fromValue = (value: unknown): unknown =>
    typeof value === 'object'
      ? open(value)
      : fromText(typeof value === 'string' ? value : JSON.stringify(value));

  const changes: RowChanges = {};
  for (const { table, action, rows } of groups) {
    const list = (changes[`${table} ${action}`] ??= []);
    for (const { key, before, after } of rows.toSorted((a, b) => Number(a.key.id) - Number(b.key.id))) {
      list.push({
        before: before && mapValues({ ...key, ...before }, fromValue),
        after: after && mapValues({ ...key, ...after }, fromValue),
      });
    }
  }
  return changes;
}

function fromText(text: string | null): unknown {
  if (text?.startsWith('{')) return JSON.parse(text);
  return text !== null && TIMESTAMP.test(text) ? new Date(text).toISOString() : text;
}

function byId(rows: DumpedRow[]): Map<unknown, DumpedRow> {
  return new Map(rows.map((row) => [row.id, row]));
}

function pick(row: DumpedRow, columns: string[]): DumpedRow {
  return Object.fromEntries(Object.entries(row).filter(([column]) => columns.includes(column)));
}

function mapValues<T>(fields: Readonly<Record<string, T>> | object, map: (value: T) => unknown): Fields {
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, map(value)]));
}
