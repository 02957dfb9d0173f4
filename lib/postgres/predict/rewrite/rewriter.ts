import type { FuncCall } from 'libpg-query';
import { unsupported } from '../../../plan/issue.js';
import type { Description } from '../../catalog/describe.js';
import { functionName } from '../../catalog/functions.js';
import { partitionRootOf } from '../../catalog/partitions.js';
import { columnList, rowId, type Table } from '../../catalog/table.js';
import { varyingCalls } from '../../catalog/volatility.js';
import type { CheckedStatement } from '../../session/run.js';
import { assumeRowSecurity } from '../../session/triggers.js';
import type { RelationReference } from '../../syntax/references.js';
import type { Statement } from '../../syntax/statement.js';
import type { Edits, Span } from '../../syntax/tokens.js';
import { collect, namesOf } from '../../syntax/tree.js';
import type { Parameter } from '../../wire/pipeline.js';
import { quote } from '../../wire/sql.js';
import type { Prediction } from '../prediction.js';
import { sequenceIn } from '../sequences/id-uses.js';
import { filtersOf } from './filters.js';
import { followedCall, mustFollow } from './followed-calls.js';
import { completeGrouping } from './grouping.js';
import { ACTION, ID, SelectBuilder } from './select-builder.js';
import { ctidOutput, keepRowType } from './table-likeness.js';

/** Renders parts of a statement so that they read through the overlay, take no lock and use no sequence. */
export class Rewriter {
  #edits: Edits | undefined;
  #sawPending = false;

  constructor(
    readonly query: SelectBuilder,
    private readonly statement: Statement,
    private readonly values: readonly Parameter[] = [],
    /** Makes the SQL repeatable: clock functions give this instant, and random ones give NULL. */
    private readonly frozenAt?: string,
  ) {}

  get sawPending(): boolean {
    return this.#sawPending;
  }

  render(span: Span = this.statement.tokens.all): string {
    return this.statement.tokens.render(span, (this.#edits ??= this.#findEdits()));
  }

  /** Renders part of the query of a view that the statement writes to. */
  renderView(view: Statement, span: Span): string {
    const inner = new Rewriter(this.query, view, [], this.frozenAt);
    const text = inner.render(span);
    this.#sawPending ||= inner.sawPending;
    return text;
  }

  /** The table being written, as an item of `FROM`, with SQL for the id of each of its rows. */
  target(reference: RelationReference, table: Table): { from: string; id: string } {
    const changed = this.#asChanged(reference, table);
    if (!changed)
      return { from: `${table.sql} AS ${quote(reference.alias)}`, id: rowId(table, reference.alias) };
    const id = `"#target".${ID}`;
    return { from: aliasWithId(table, changed, '#target', reference.alias, ctidOutput(reference, id)), id };
  }

  /** A subquery of each row's id and columns, unless no pending row can matter here. */
  #asChanged(reference: RelationReference, table: Table): string | undefined {
    const { prediction } = this.query;
    const { overlay, catalog } = prediction;
    if (!reference.range.inh && table.partitions) throw unsupported(`ONLY ${table.name}`);
    if (!overlay.changedThrough(table)) return undefined;
    const whole = partitionRootOf(catalog, table);
    // A function that is given a likely id would not find the rows that hold the provisional one.
    const mayHaveLikelyIds = prediction.likely.inUse && prediction.origin.depth > 0;
    const filters = mayHaveLikelyIds ? [] : filtersOf(reference, whole, this.values);
    const pending = overlay.rows(whole, filters, this.query.snapshot);
    if (pending.length === 0) return undefined;
    assumeRowSecurity(prediction, table);
    this.#sawPending = true;
    const rows = this.query.withPending(whole, pending);
    return whole.oid === table.oid
      ? rows
      : `(SELECT ${ID}, ${columnList(table)} FROM ${rows} AS t WHERE ${table.bound ?? 'true'})`;
  }

  #findEdits(): Edits {
    const { tokens, references } = this.statement;
    const edits: Edits = new Map();
    const replace = (start: number, end: number, text: () => string): void =>
      void edits.set(start, { end, text });
    const replaced = new Set<string>();

    for (const reference of references.relations) {
      const source = this.#sourceOf(reference);
      if (!source) continue;
      const name = tokens.at(reference.range.location);
      const alias = reference.range.alias ? '' : ` AS ${quote(reference.alias)}`;
      const start = tokens.is(name - 1, 'only') ? name - 1 : name;
      replace(start, tokens.afterName(name), () => source + alias);
      if (tokens.is(start - 1, 'table')) replace(start - 1, start, () => 'SELECT * FROM');
      replaced.add(reference.alias);
      const table = this.query.prediction.catalog.relation(reference.name)?.table;
      if (table) keepRowType(this.statement, reference, table, edits);
      if (table) completeGrouping(tokens, reference, table, edits);
    }
    // A subquery has no schema, so `schema.table.column` loses its schema wherever one may have replaced the table.
    for (const { fields, location } of references.qualifiedColumns) {
      if (this.statement.type === 'SelectStmt' && !replaced.has(namesOf(fields).at(-2)!)) continue;
      replace(tokens.at(location), tokens.at(location) + 2 * (fields!.length - 2), () => '');
    }
    for (const call of references.calls) {
      const replacement = this.#replacementFor(call);
      if (replacement) replace(...tokens.call(call.location), replacement);
    }
    if (this.frozenAt) {
      for (const [location, behaviour] of varyingCalls(this.query.prediction.catalog, this.statement.node)) {
        const value = behaviour === 'clock' ? `'${this.frozenAt}'` : 'NULL';
        // The branch that is never taken gives the value its type.
        const frozen = (): string => `CASE WHEN false THEN ${this.#original(location)} ELSE ${value} END`;
        replace(...tokens.call(location), frozen);
      }
    }
    if (this.statement.type === 'MergeStmt')
      for (const { location } of collect(this.statement.node, 'MergeSupportFunc'))
        replace(...tokens.call(location), () => ACTION);
    if (references.locksRows)
      for (const [start, end] of tokens.lockingClauses()) replace(start, end, () => '');
    return edits;
  }

  #original(callLocation: number | undefined): string {
    return this.statement.tokens.render(this.statement.tokens.call(callLocation));
  }

  /** What to read in place of a relation, if the run has changed any rows behind it. */
  #sourceOf(reference: RelationReference): string | undefined {
    const { catalog } = this.query.prediction;
    const { table, view } = catalog.relation(reference.name) ?? {};
    if (view) {
      const inner = new Rewriter(this.query, view, [], this.frozenAt);
      const text = inner.render();
      this.#sawPending ||= inner.sawPending;
      return inner.#edits!.size > 0 ? `(${text})` : undefined;
    }
    const changed = table && this.#asChanged(reference, table);
    return changed && `(SELECT ${columnList(table)}${ctidOutput(reference, ID)} FROM ${changed} AS t)`;
  }

  #replacementFor(call: FuncCall): (() => string) | undefined {
    const { catalog, overlay, findings } = this.query.prediction;
    const behaviour = catalog.behaviourOf(call);
    if (mustFollow(this.query.prediction, call)) {
      // What the function reads is logged by itself, and the query that calls it cannot be run again.
      this.#sawPending = true;
      if (!this.frozenAt)
        return () => followedCall(this.query, this.statement, call, (span) => this.render(span));
    } else if (behaviour === 'user stable' && !overlay.isEmpty) {
      const name = functionName(call);
      const assumption = `The function ${name}() reads no row that this request has changed.`;
      findings.assume(`function:${name}`, assumption);
    }
    if (this.frozenAt && catalog.routine(call)?.mentionsClock)
      return () => `CASE WHEN false THEN ${this.#original(call.location)} END`;
    if (behaviour === 'nextval')
      return () =>
        this.frozenAt ? 'NULL::int8' : this.query.nextProvisionalId(sequenceIn(call, this.values), 'usual');
    if (behaviour === 'lock') return () => 'pg_catalog.pg_sleep(0)';
    return behaviour === 'try lock' ? () => 'pg_catalog.bool(1)' : undefined;
  }
}

/** A rewriter for one of the app's statements, whose query starts with that statement's parameters. */
export function rewriterFor(
  prediction: Prediction,
  { statement, values, within }: CheckedStatement,
  { parameterTypes }: Description,
  { snapshot, frozenAt }: Readonly<{ snapshot?: number; frozenAt?: string }> = {},
): Rewriter {
  return new Rewriter(
    new SelectBuilder(prediction, values, parameterTypes, snapshot ?? within?.snapshot),
    statement,
    values,
    frozenAt,
  );
}

/**
 * `FROM` items for a subquery of an id and then a table's columns. The id is read through `inner`. `alias` has the
 * table's columns alone, so that `alias.*` is what the app expects, and then any `more` outputs.
 */
export function aliasWithId(table: Table, subquery: string, inner: string, alias: string, more = ''): string {
  return `${numbered(table, subquery, inner)} CROSS JOIN LATERAL ${restoredRow(table, inner, more)} AS ${quote(alias)}`;
}

/** A subquery of an id and a table's columns, as an item of `FROM` whose columns no name of the app's can mean. */
export function numbered(table: Table, subquery: string, inner: string): string {
  return `${subquery} AS ${quote(inner)}(${ID}, ${table.columns.map((_column, at) => `"#${at}"`).join(', ')})`;
}

/** A subquery of the current row of a `numbered` item, with the table's own names. */
export function restoredRow(table: Table, inner: string, more = ''): string {
  const columns = table.columns.map(({ name }, at) => `${quote(inner, `#${at}`)} AS ${quote(name)}`);
  return `(SELECT ${columns.join(', ')}${more})`;
}
