// A function's body as control flow. Its expressions and queries stay as SQL text, for PostgreSQL to evaluate.

/** A variable, or a field of one: `['total']` or `['new', 'slug']`. */
export type Target = readonly string[];

/** SQL as it is written, or for `EXECUTE` an expression that gives the SQL, and those of `USING`. */
export type Query = Readonly<
  { text: string; parameters?: readonly Declaration[] } | { command: string; using: readonly string[] }
>;

/** A variable with a `value` takes its type from that. The parser uses it for what is evaluated once, such as a loop's bounds. */
export type Declaration = Readonly<
  { name: string } & (
    | { type: string; initial: string | undefined; notNull?: boolean }
    | { aliasFor: string }
    | { value: string }
  )
>;

/** A step from a value to a part of it: `.name`, or `[1]`, or with two bounds `[1:2]`. */
export type Accessor = Readonly<{ field: string } | { bounds: readonly string[] }>;

export interface Handler {
  /** Names such as `unique_violation` and `others`, or SQLSTATEs. */
  readonly conditions: readonly string[];
  readonly body: readonly Step[];
}

export interface Block {
  readonly kind: 'block';
  readonly label: string | undefined;
  readonly declarations: readonly Declaration[];
  readonly body: readonly Step[];
  readonly handlers: readonly Handler[];
}

/** Every kind of loop. One with `over` takes a turn for each row of a query, and any other runs until it is left. */
export interface Loop {
  readonly kind: 'loop';
  readonly label: string | undefined;
  readonly over?: Readonly<{ query: Query; targets: readonly Target[] }>;
  readonly body: readonly Step[];
}

export interface Raise {
  readonly kind: 'raise';
  /** A condition's name, or an SQLSTATE. */
  readonly condition: string | undefined;
  /** An expression for the message with its `%` marks, and one for each mark. */
  readonly format: readonly string[];
  /** The expressions of `USING`, by the option's name. */
  readonly options: Readonly<Record<string, string>>;
}

export interface SqlStep {
  readonly kind: 'sql';
  readonly query: Query;
  readonly into?: Readonly<{ targets: readonly Target[]; strict: boolean }> | undefined;
  readonly setsFound: boolean;
}

export type StepBody =
  | Block
  | Loop
  | Raise
  | SqlStep
  | Readonly<
      | { kind: 'assign'; target: Target; path?: readonly Accessor[]; value: string }
      | { kind: 'if'; condition: string; yes: readonly Step[]; no: readonly Step[] }
      | { kind: 'exit' | 'continue'; label: string | undefined }
      | { kind: 'return' | 'return next'; value: string | undefined }
      | { kind: 'return query'; query: Query }
      | { kind: 'call'; call: string }
      | { kind: 'unsupported'; what: string }
    >;

/** `line` counts from the start of the body, as PostgreSQL's own messages do. */
export type Step = StepBody & Readonly<{ line: number }>;

export interface Program {
  readonly body: readonly Step[];
  /** A name that is both a variable and a column means the column. */
  readonly prefersColumns: boolean;
  /** No step of it is `unsupported`. */
  readonly isComplete: boolean;
  /** All that it assigns to. */
  readonly targets: readonly Target[];
  /** The expressions that it returns. */
  readonly returns: readonly string[];
}

/** The variable that holds `ROW_COUNT`, under a name that no function would use. */
export const ROW_COUNT = '#row_count';

/** What `GET STACKED DIAGNOSTICS` gives, by the field of the error that has it. A handler holds each as `#item`. */
export const ERROR_ITEMS = {
  returned_sqlstate: 'code',
  message_text: 'message',
  pg_exception_detail: 'detail',
  pg_exception_hint: 'hint',
  pg_exception_context: 'where',
  schema_name: 'schema',
  table_name: 'table',
  column_name: 'column',
  constraint_name: 'constraint',
  pg_datatype_name: 'dataType',
} as const;
