import type { Json } from './json.js';
import type { Action, Cause, EffectKind } from './plan.js';
import type { Row, TableShape, TableView } from './table.js';
import type { Leaves } from './unknowns/placeholders.js';

/** An insert has no `before`, and a delete has no `after`. */
export interface RowChange {
  readonly before: Row | null;
  readonly after: Row | null;
  /** The positions in `after` that only execution decides. */
  readonly unknown?: readonly number[];
}

/** What one statement, or one foreign-key action, did to one table. */
export interface Write {
  readonly table: TableShape;
  readonly cause: Cause;
  readonly assigned: readonly number[];
  /** For an assigned column, the columns of the old row that its value is computed from. */
  readonly sources?: ReadonlyMap<number, readonly number[]>;
  readonly rows: readonly RowChange[];
}

export interface ChangeSet {
  readonly table: TableView;
  readonly action: Action;
  readonly softDelete: boolean;
  readonly cause: Cause;
  readonly columns: readonly number[];
  readonly items: readonly RowChange[];
  /** For a table that a declared trigger writes, the only columns that are compared, and only in their new values. */
  readonly compared?: readonly number[];
}

export interface EffectItem {
  /** The `describe` output, or else the arguments. */
  readonly compared: string;
  readonly shown: boolean;
}

export interface EffectSet {
  readonly type: string;
  readonly kind: EffectKind;
  readonly cause: string | null;
  readonly irreversible: boolean;
  /** They follow from what a cache held, so a preview and its execution need not agree on them. */
  readonly unchecked?: true;
  /** The calls that an adapter held back, as opposed to those of an `@Effect` method. */
  readonly withheld?: true;
  readonly items: readonly EffectItem[];
}

/** A call to an `@Effect` method, to be made after commit. */
export interface EffectCall {
  readonly type: string;
  readonly target: string;
  readonly args: Json;
  /** False if it neither waits for the plan's other effects nor holds them back. */
  readonly ordered: boolean;
}

/** A call to an inline effect, whose result the handler used. In a plan, `leaves` come from its placeholder. */
export interface InlineCall {
  readonly type: string;
  readonly compared: string;
  /** The outbox's name for the method that undoes it. */
  readonly compensate: string | null;
  readonly leaves: Leaves;
}

/** A write statement and its outcome. If the same statement has another outcome at execution, the data has changed. */
export interface WriteTrace {
  readonly table: string;
  readonly statement: string;
  readonly parameters: string;
  /** The statement takes values from other rows, so it writes something else when those change. */
  readonly readsRows: boolean;
  /** The number of rows changed, or the error code. */
  readonly outcome: number | string;
}

/** Everything that one run of a handler did, unredacted. */
export interface Capture {
  readonly changes: readonly ChangeSet[];
  readonly effects: readonly EffectSet[];
  readonly inlineCalls: readonly InlineCall[];
  readonly traces: readonly WriteTrace[];
  /** Values that stand in for ones that execution generates, each with its label. */
  readonly standIns: Readonly<Record<string, string>>;
  /** The stand-ins that the handler made up. Their real values must be new too. */
  readonly madeUp?: readonly string[];
  /** The stand-ins that are values of volatile columns. Their real values may be anything. */
  readonly volatile?: readonly string[];
  /** The instants that came from a clock, and so may be later at execution. If absent, any time may be. */
  readonly clockTimes?: readonly number[];
  readonly startedAt: number;
  readonly endedAt: number;
}

/** One call of a `@Source` method, in a form that can be stored and made again. */
export interface SourceRead {
  readonly name: string;
  readonly target: string;
  readonly args: Json;
  readonly version: string | null;
  readonly maxAge: number | null;
  readonly at: number;
}
