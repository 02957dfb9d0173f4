import type { ChangeSet, EffectItem, RowChange } from '../capture.js';
import { isRecord, type Json } from '../json.js';
import { changesColumn } from '../net-changes.js';
import type { Phase } from '../paging/pages.js';
import type { ChangedRow, Revision, Value, Values } from '../plan.js';
import type { Cell, Row, TableView } from '../table.js';
import { StandIns } from '../unknowns/stand-ins.js';
import { withClaims } from '../unknowns/tokens.js';
import { HIDDEN, type Mask } from './credentials.js';
import { hidesCredential, valueAt } from './values.js';

/** The only way from captured data to something that a caller or a log may see. */
export class Redactor {
  readonly #standIns: StandIns;

  /** Like `text`, but keeps a JWT that holds no stand-in, so that it can be recognised as a real credential. */
  readonly #mask: Mask = (text) => {
    const claims = withClaims(text);
    return this.text(claims) === claims ? text : this.text(text);
  };

  /** The stand-ins of a plan are not known yet. Those of an execution are real values, which are secret. */
  constructor(
    standIns: Readonly<Record<string, string>>,
    private readonly digest: (text: string) => string,
    private readonly phase: Phase = 'planned',
  ) {
    this.#standIns = new StandIns(standIns);
  }

  row({ table, action, columns }: Omit<ChangeSet, 'items'>, change: RowChange): ChangedRow {
    const { before, after, unknown } = change;
    const listed =
      action === 'update'
        ? columns.filter((position) => !table.columns[position]!.shown || changesColumn(change, position))
        : table.unlisted === null
          ? [...table.columns.keys()]
          : [...new Set([...table.key, ...columns])];
    return {
      key: before ? this.#values(table, table.key, before) : this.#values(table, table.key, after!, unknown),
      revision: before && this.revision(table, before).revision,
      before: before && this.#values(table, listed, before),
      after: after && this.#values(table, listed, after, unknown),
    };
  }

  effect({ compared, shown }: EffectItem): Value {
    return shown ? this.#withUnknowns(JSON.parse(compared) as Json) : HIDDEN;
  }

  /** A message with labels in place of provisional values. */
  text(message: string): string {
    return this.#standIns.mask(message);
  }

  /** The app's own JSON with labels in place of provisional values. */
  json(value: Json): Json {
    return this.#withUnknowns(value);
  }

  isUnknown(cell: Cell | undefined): boolean {
    return typeof cell === 'string' && this.#standIns.labelOf(cell) !== undefined;
  }

  /** `table/key`, or the table alone when the key is hidden. */
  resource(table: TableView, row: Row): string {
    return [table.name, ...(this.cells(table, row, table.key) ?? [])].join('/');
  }

  /** The text of some of a row's cells, or undefined if any of them is hidden. */
  cells(table: TableView, row: Row, positions: readonly number[]): string[] | undefined {
    if (table.anonymous) return undefined;
    const shown = positions.every(
      (position) => table.columns[position]!.shown && !hidesCredential(table, row, position, this.#mask),
    );
    return shown ? positions.map((position) => this.text(row[position] ?? '')) : undefined;
  }

  revision(table: TableView, row: Row): Revision {
    const version = row[table.columns.findIndex((column) => column.role === 'version')];
    const watched = (): Cell[] => row.filter((_cell, position) => !table.columns[position]!.ignored);
    const revision = version ?? this.digest(JSON.stringify([table.name, watched()]));
    return { resource: this.resource(table, row), revision };
  }

  #values(table: TableView, positions: readonly number[], row: Row, unknown?: readonly number[]): Values {
    const fields = positions.map((position): [string, Value] => {
      const { name, shown, holdsTokens } = table.columns[position]!;
      const cell = row[position] ?? null;
      if (!shown) return [name, HIDDEN];
      const label = cell === null ? undefined : this.#standIns.labelOf(cell);
      const isUnknown = label !== undefined || unknown?.includes(position);
      if (isUnknown) return [name, this.#marker(label ?? `${table.name}.${name}`)];
      if (holdsTokens && cell !== null) return [name, HIDDEN];
      return [name, this.#withUnknowns(valueAt(table, row, position, this.#mask))];
    });
    return Object.fromEntries(fields);
  }

  #withUnknowns(value: Json): Value {
    if (this.#standIns.size === 0 || value === null || typeof value === 'boolean') return value;
    if (Array.isArray(value)) return value.map((item: Json) => this.#withUnknowns(item));
    if (isRecord(value)) {
      const fields = Object.entries(value).map(
        ([key, item]) => [this.text(key), this.#withUnknowns(item)] as const,
      );
      return Object.fromEntries(fields);
    }
    const text = String(value as string | number);
    const masked = this.#standIns.labelOf(text) ?? this.text(text);
    return masked === text ? value : this.#marker(masked);
  }

  #marker(label: string): Value {
    return this.phase === 'planned' ? { $unknown: label } : HIDDEN;
  }
}
