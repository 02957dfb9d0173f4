import type { Node } from 'libpg-query';
import { unsupported } from '../../../plan/issue.js';
import type { Cell } from '../../../plan/table.js';
import type { CheckedStatement, WriteResult } from '../../session/run.js';
import { parse } from '../../syntax/statement.js';
import type { Span } from '../../syntax/tokens.js';
import { collect } from '../../syntax/tree.js';
import { ctesNamedIn, withClauseOf, type Cte } from '../../syntax/with-clause.js';
import type { Result } from '../../wire/pipeline.js';
import { arrayOf } from '../../wire/sql.js';
import { describeOnce } from '../description.js';
import { resultRows } from '../rewrite/result-rows.js';
import type { Command } from './command.js';
import type { StoredPart } from './part-order.js';

const DIFFERS_EACH_TIME = ['random', 'nextval', 'user volatile'];

/**
 * A statement with writes inside its `WITH`. Each of them, and the main statement, is predicted as a statement of its
 * own, in whose `WITH` the earlier writes are replaced by the rows that they returned.
 */
export class WritesInWith {
  readonly #with: NonNullable<ReturnType<typeof withClauseOf>>;
  readonly #results = new Map<Cte, Result>();
  /** The writes that run a row at a time, as another part asks for their rows. */
  readonly #onDemand = new Map<Cte, readonly StoredPart[]>();

  constructor(
    private readonly command: Command,
    private readonly call: CheckedStatement,
    private readonly write: (part: CheckedStatement) => Promise<WriteResult>,
  ) {
    this.#with = withClauseOf(call.statement.tokens, call.statement.node)!;
  }

  /** PostgreSQL runs the main statement, which draws on the CTEs that it names, and then the other writes, last first. */
  async predict(): Promise<WriteResult> {
    const { statement } = this.call;
    const { fields } = await describeOnce(this.command.prediction, this.call);
    const main = { ...Object.values(statement.node)[0], withClause: undefined } as object;
    const named = ctesNamedIn(main, this.#with.ctes);
    const { command, rowCount, rows } = await this.#run(named, statement.tokens.all, statement.node);
    for (const cte of this.#with.ctes.toReversed()) if (cte.isWrite) await this.#evaluate(cte);
    return { command, rowCount, rows, fields };
  }

  async #evaluate(cte: Cte): Promise<void> {
    if (!this.#results.has(cte))
      this.#results.set(cte, await this.#run(this.#namedBy(cte), cte.body, cte.node));
  }

  async #run(named: readonly Cte[], span: Span, node: Node): Promise<Result> {
    const { prediction, stored } = this.command;
    // A write has begun by the time that it asks for the rows of another.
    if (named.length > 0 && !('SelectStmt' in node))
      await this.command.begin(parse(this.call.statement.tokens.render(span)));
    const needed = new Set<Cte>();
    for (const cte of named) await this.#prepare(cte, needed);
    const call = await this.#statement(needed, span, node);
    this.#refuseReadingFunctions(call);

    const { settings } = prediction.origin;
    if (call.statement.type === 'SelectStmt') {
      const read = await prediction.engine.read(prediction, call);
      prediction.nested.push({ call, read, settings });
      return read;
    }
    const earlier = stored.length;
    const written = await this.write(call);
    prediction.nested.push({ call, written, settings });
    // A write of one row has ended by the time that this part has the row.
    const mingled = [...this.#onDemand].flatMap(([cte, writes]) =>
      named.includes(cte) && this.#results.get(cte)!.rowCount === 1 ? [] : writes,
    );
    for (const own of stored.slice(earlier)) await this.command.interleave(mingled, own);
    return written;
  }

  /** Adds a CTE to those that a part needs, with all that it names, and evaluates those that must run only once. */
  async #prepare(cte: Cte, needed: Set<Cte>): Promise<void> {
    if (needed.has(cte)) return;
    needed.add(cte);
    if (this.#results.has(cte)) return;
    if (!cte.isWrite && !this.#isSharedChance(cte)) {
      for (const other of this.#namedBy(cte)) await this.#prepare(other, needed);
      return;
    }
    const { stored } = this.command;
    const earlier = stored.length;
    await this.#evaluate(cte);
    this.#onDemand.set(cte, stored.slice(earlier));
  }

  /** Whether a query gives other rows each time, and several parts may read it. */
  #isSharedChance(cte: Cte): boolean {
    const { catalog } = this.command.prediction;
    const uses = collect(this.call.statement.node, 'RangeVar').filter(({ relname }) => relname === cte.name);
    const calls = collect(cte.node, 'FuncCall');
    const isShared =
      uses.length > 1 ||
      this.#with.ctes.some((other) => !other.isWrite && this.#namedBy(other).includes(cte));
    return (
      isShared &&
      !this.#namedBy(cte).includes(cte) &&
      calls.some((call) => DIFFERS_EACH_TIME.includes(catalog.behaviourOf(call)))
    );
  }

  #namedBy(cte: Cte): Cte[] {
    const { ctes, recursive } = this.#with;
    return ctesNamedIn(cte.node, recursive ? ctes : ctes.slice(0, ctes.indexOf(cte)));
  }

  /** A part as a statement, with the CTEs that it needs ahead of any of its own. */
  async #statement(needed: ReadonlySet<Cte>, [start, end]: Span, node: Node): Promise<CheckedStatement> {
    const { statement, values } = this.call;
    const { tokens } = statement;
    const added: string[] = [];
    const array = (cells: Cell[]): string => `$${values.length + added.push(arrayOf(cells))}`;
    const definitions: string[] = [];
    for (const cte of this.#with.ctes.filter((candidate) => needed.has(candidate))) {
      const result = this.#results.get(cte);
      if (result?.fields.length === 0) continue;
      const rows = result && (await resultRows(this.command.prediction.catalog, result, array));
      const head = tokens.render([cte.span[0], cte.body[0]]);
      definitions.push(rows ? `${head} SELECT ${rows.list} FROM ${rows.from})` : tokens.render(cte.span));
    }
    const own = withClauseOf(tokens, node);
    if (own && node !== statement.node) definitions.push(...own.ctes.map(({ span }) => tokens.render(span)));
    const keyword = this.#with.recursive || own?.recursive ? 'WITH RECURSIVE' : 'WITH';
    const clause = definitions.length > 0 ? `${keyword} ${definitions.join(', ')}` : '';
    const [from, to] = own?.span ?? [start, start];
    const text = `${tokens.render([start, from])}${clause} ${tokens.render([to, end])}`;
    return this.command.part(this.call, text, added);
  }

  /** What a function sees of another part's rows depends on its volatility, and on how far that part has come. */
  #refuseReadingFunctions({ parts }: CheckedStatement): void {
    const { prediction, stored } = this.command;
    const tables = stored.flatMap(({ batch }) => (batch.rows.length > 0 ? batch.table : []));
    for (const call of parts.flatMap(({ references }) => references.calls)) {
      const routine = prediction.catalog.routine(call);
      if (!routine?.behaviour.startsWith('user')) continue;
      const table = tables.find(({ relation }) => routine.words.has(relation.toLowerCase()));
      if (!table) continue;
      throw unsupported(
        `A function that uses ${table.name}, which another part of its statement writes,`,
        'Call it in a statement of its own.',
      );
    }
  }
}
