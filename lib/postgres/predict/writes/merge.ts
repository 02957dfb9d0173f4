import { unsupported, type Blocker } from '../../../plan/issue.js';
import type { Action } from '../../../plan/plan.js';
import type { Row } from '../../../plan/table.js';
import { isWritingCall } from '../../catalog/volatility.js';
import type { CheckedStatement, WriteResult } from '../../session/run.js';
import { actionsOf } from '../../syntax/clauses.js';
import { mergeClausesOf, type MergeBranch, type MergeClauses } from '../../syntax/merge.js';
import type { Span } from '../../syntax/tokens.js';
import { collect, unwrapAll } from '../../syntax/tree.js';
import { databaseError, isPredicted } from '../../wire/errors.js';
import { quote } from '../../wire/sql.js';
import { describeOnce } from '../description.js';
import type { PredictedBatch } from '../prediction.js';
import { hasBeforeRowTriggers } from '../triggers/before-row.js';
import type { Command, Proposal } from './command.js';
import { returnedByMerge, returnedRows } from './returning.js';
import type { WriteStatement } from './write.js';

/** Rows that give up a unique value come before those that may take it. */
const ORDER: readonly Action[] = ['delete', 'update', 'insert'];

interface Branch {
  readonly branch: MergeBranch;
  readonly write: WriteStatement;
  readonly proposed: Proposal;
}

/** Stores the rows of a `MERGE`. Each `WHEN` is predicted as the plain write that takes the same rows. */
export async function predictMerge(command: Command, call: CheckedStatement): Promise<WriteResult> {
  const { prediction } = command;
  const merge = await command.open(call);
  const { table, updated, description } = merge;
  const text = new BranchText(merge);
  const branches: Branch[] = [];
  for (const action of ORDER) {
    for (const branch of text.clauses.branches.filter((candidate) => candidate.action === action)) {
      const write = await command.open(await command.part(call, text.write(branch)));
      const proposed = await command.propose(write, { keepsRepeats: true });
      const written = { command: 'MERGE', rowCount: null, fields: [], rows: [], copied: proposed.copied };
      prediction.nested.push({ call: write.call, written, settings: prediction.origin.settings });
      branches.push({ branch, write, proposed });
    }
  }
  const sources = description.fields.length > 0 ? await sourceRows(command, call, text, branches) : undefined;

  const actions = actionsOf(call.statement);
  await command.begin(call.statement);
  const earlier = command.stored.length;
  await storeBranches(command, branches, merge);
  const stored = command.stored.slice(earlier);
  const rows = stored.flatMap(({ named }) => named.rows);

  if (stored[0]) {
    const none = { ...stored[0].batch, rows: [] };
    command.endings.push({ table, actions, updated, named: none, batch: none });
  }
  return {
    command: 'MERGE',
    rowCount: rows.length,
    fields: description.fields,
    rows: sources && rows.length > 0 ? await returnedByMerge(merge, rows, sources) : [],
  };
}

/** PostgreSQL goes row by row and not branch by branch, so this refuses where the two could end differently. */
async function storeBranches(
  command: Command,
  branches: readonly Branch[],
  { table, updated }: WriteStatement,
): Promise<void> {
  const [earlier, seen] = [command.stored.length, new Set<string>()];
  const batches = branches.map(({ proposed: { batch } }) => ({
    ...batch,
    rows: batch.rows.filter(({ id }) => seen.size < seen.add(id).size),
  }));
  const hasRepeats = batches.some(({ rows }, at) => rows.length < branches[at]!.proposed.batch.rows.length);
  const dependsOnOrder = (what: string): Blocker =>
    unsupported(
      `A MERGE that ${what}, and so depends on row order,`,
      'Give its source one row for each key, or send each branch as a statement of its own.',
    );
  if (hasRepeats && hasBeforeRowTriggers(table))
    throw dependsOnOrder(`matches a row of ${table.name} twice under a trigger`);

  try {
    for (const [at, { write }] of branches.entries()) {
      const others = command.stored.slice(earlier);
      await command.interleave(others, await command.store(write, withUpdated(batches[at]!, updated)));
    }
  } catch (error) {
    if (!isPredicted(error)) throw error;
    if (hasRepeats) throw dependsOnOrder(`matches a row of ${table.name} twice and has another fault`);
    const updates = batches.filter((batch) => batch.updated && batch.rows.length > 0);
    const isCollision = error.code === '23505' || error.code === '23P01';
    throw isCollision && updates.length > 1
      ? dependsOnOrder('meets a taken unique value while several branches update')
      : error;
  }
  if (hasRepeats) throw databaseError('21000', 'MERGE command cannot affect row a second time');
}

/** For `UPDATE OF`, a column that any branch sets counts as set in all. The others set it to itself. */
function withUpdated(batch: PredictedBatch, updated: readonly number[]): PredictedBatch {
  if (!batch.updated) return batch;
  return { ...batch, updated, sources: new Map(updated.map((at) => [at, batch.sources?.get(at) ?? [at]])) };
}

/** The source's row for each row that a branch takes, which `RETURNING` may name. */
async function sourceRows(
  command: Command,
  call: CheckedStatement,
  text: BranchText,
  branches: readonly Branch[],
) {
  const { prediction } = command;
  const { fields } = await describeOnce(prediction, await command.part(call, text.sourceRows()));
  const byId = new Map<string, Row>();
  for (const { branch, write, proposed } of branches) {
    if (branch.node.matchKind === 'MERGE_WHEN_NOT_MATCHED_BY_SOURCE') continue;
    const { rows } = proposed.batch;
    const found =
      branch.action === 'insert' && rows.length > 0
        ? (await prediction.engine.read(prediction, await command.part(call, text.sourceRows(branch)))).rows
        : await returnedRows(write, proposed, proposed.batch);
    if (found.length !== rows.length)
      throw unsupported('RETURNING from a source that gives other rows each time');
    rows.forEach(({ id }, at) => byId.set(id, found[at]!));
  }
  return { fields, byId };
}

/** Writes the branches of a `MERGE` as plain statements. */
class BranchText {
  readonly clauses: MergeClauses;
  readonly #with: string;
  readonly #source: string;
  readonly #on: string;

  constructor(private readonly merge: WriteStatement) {
    const { call, node, prediction, description, joinedAliases } = merge;
    this.clauses = mergeClausesOf(call.statement);
    this.#with = this.#text(merge.clauses.with);
    this.#source = this.#text(this.clauses.source);
    this.#on = this.#text(this.clauses.on);
    const conditions = this.clauses.branches.map((branch) => branch.node.condition);
    const shared = collect(
      [node.withClause, node.sourceRelation, node.joinCondition, conditions],
      'FuncCall',
    );
    if (shared.some((called) => isWritingCall(prediction.catalog, called)))
      throw unsupported(
        'A MERGE whose source or conditions call a function that writes',
        'Call it beforehand.',
      );
    if (description.fields.length > 0 && joinedAliases.length !== 1)
      throw unsupported('RETURNING from a MERGE whose source is a join', 'Put the join in a subquery.');
  }

  write(branch: MergeBranch): string {
    const { action, node, rest } = branch;
    if (action === 'insert') return this.#insert(branch);
    const target = this.#text(this.clauses.target);
    const [start, joining] =
      action === 'update'
        ? [`UPDATE ${target} ${this.#text(rest)}`, 'FROM']
        : [`DELETE FROM ${target}`, 'USING'];
    if (node.matchKind !== 'MERGE_WHEN_MATCHED') {
      const unmatched = `NOT EXISTS (SELECT FROM ${this.#source} WHERE ${this.#on})`;
      return `${this.#with} ${start} WHERE ${unmatched} AND ${this.#isChosen(branch)}`;
    }
    // The CASE keeps a condition from being tried on rows that do not match, where it could fail.
    const where = `(${this.#on}) AND CASE WHEN ${this.#on} THEN ${this.#isChosen(branch)} END`;
    const returning = this.merge.description.fields.length > 0 ? `RETURNING ${this.#sourceColumns}` : '';
    return `${this.#with} ${start} ${joining} ${this.#source} WHERE ${where} ${returning}`;
  }

  /** A query for the source's rows, or for those that one branch inserts. */
  sourceRows(branch?: MergeBranch): string {
    return `${this.#with} SELECT ${this.#sourceColumns} FROM ${branch ? this.#unmatched(branch) : this.#source}`;
  }

  get #sourceColumns(): string {
    return `${quote(this.merge.joinedAliases[0])}.*`;
  }

  #insert(branch: MergeBranch): string {
    const { call, view, table, target } = this.merge;
    const { tokens } = call.statement;
    const { targetList, values = [], override } = branch.node;
    const listed = unwrapAll(targetList, 'ResTarget');
    if (listed.some(({ indirection }) => indirection))
      throw unsupported('An assignment to part of a column', 'Assign the whole column.');
    const names = (targetList ? listed : (view ?? table).columns).map(({ name }) => quote(name));
    const spans =
      values.length > 0 ? tokens.split(tokens.inside(tokens.find(branch.rest, 'values') + 1)) : [];
    const given = [...values.keys()].filter((at) => !('SetToDefault' in values[at]!));
    const columns = given.length > 0 ? `(${given.map((at) => names[at]).join(', ')})` : '';
    const overriding = override === 'OVERRIDING_NOT_SET' ? '' : (override?.replaceAll('_', ' ') ?? '');
    return `${this.#with} INSERT INTO ${target.name} ${columns} ${overriding}
      SELECT ${given.map((at) => this.#text(spans[at]!)).join(', ')} FROM ${this.#unmatched(branch)}`;
  }

  #unmatched(branch: MergeBranch): string {
    const { view, table, target } = this.merge;
    const matches = `SELECT FROM ${(view ?? table).sql} AS ${quote(target.alias)} WHERE ${this.#on}`;
    return `${this.#source} WHERE NOT EXISTS (${matches}) AND ${this.#isChosen(branch)}`;
  }

  /** Of the branches for one kind of match, the first whose condition holds is taken. */
  #isChosen(branch: MergeBranch): string {
    const { branches } = this.clauses;
    const cases = branches
      .slice(0, branches.indexOf(branch) + 1)
      .filter(({ node }) => node.matchKind === branch.node.matchKind)
      .map((other) => `WHEN ${this.#text(other.condition) || 'true'} THEN ${other === branch}`);
    return `CASE ${cases.join(' ')} END`;
  }

  #text(span: Span): string {
    return this.merge.call.statement.tokens.render(span);
  }
}
