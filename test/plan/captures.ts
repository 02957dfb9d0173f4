import type { Capture, RowChange, Write } from '../../lib/plan/capture.js';
import { netChanges } from '../../lib/plan/net-changes.js';
import type { ColumnView, Row, TableView } from '../../lib/plan/table.js';
import { atOnce } from '../../lib/plan/pacing.js';

export const NOW = Date.parse('2027-01-02T12:00:00Z');

export function column(name: string, traits: Partial<ColumnView> = {}): ColumnView {
  const shape = { name, kind: 'text', array: false, serial: false, references: false, inputs: [] } as const;
  return { ...shape, shown: true, volatile: false, ignored: false, path: name, role: null, ...traits };
}

export function table(name: string, columns: (string | ColumnView)[], key = [0]): TableView {
  return { name, key, unlisted: null, columns: columns.map((c) => (typeof c === 'string' ? column(c) : c)) };
}

/** A direct write that assigns every column of an insert, and the differing ones of an update. */
export function write(to: TableView, rows: RowChange[], more: Partial<Write> = {}): Write {
  const assigned = [...to.columns.keys()].filter((at) =>
    rows.some(({ before, after }) => after && before?.[at] !== after[at]),
  );
  return { table: to, cause: { type: 'direct' }, assigned, rows, ...more };
}

export const insert = (to: TableView, ...rows: Row[]) =>
  write(
    to,
    rows.map((after) => ({ before: null, after })),
  );
export const update = (to: TableView, before: Row, after: Row) => write(to, [{ before, after }]);
export const remove = (to: TableView, before: Row) => write(to, [{ before, after: null }]);

export const fold = (writes: Write[]) => atOnce(netChanges(writes, (shape) => shape as TableView));

export function capture(writes: Write[], more: Partial<Capture> = {}): Capture {
  return {
    changes: fold(writes),
    effects: [],
    inlineCalls: [],
    traces: [],
    standIns: {},
    startedAt: NOW,
    endedAt: NOW,
    ...more,
  };
}
