import { hasSqlDetails } from 'libpg-query';
import type { DatabaseError } from 'pg';
import { Blocker, unsupported } from '../../../plan/issue.js';
import type { Cell } from '../../../plan/table.js';
import { MAX_TURNS } from '../../syntax/plpgsql/parser.js';
import {
  ERROR_ITEMS,
  ROW_COUNT,
  type Block,
  type Loop,
  type Program,
  type Query,
  type SqlStep,
  type Step,
} from '../../syntax/plpgsql/program.js';
import { databaseError, isPredicted, raisedMessages, sqlState } from '../../wire/errors.js';
import { OrderMatters } from '../bulk.js';
import { checkpoint, type Prediction } from '../prediction.js';
import { recoverable } from '../rewrite/recoverable.js';
import { assignInto } from './assignment.js';
import { declare, divide, evaluate, evaluateInto, placeOf, runQuery, turnOf } from './expressions.js';
import { runAssignment } from './parts.js';
import { callProcedure } from './procedures.js';
import { catches, errorOf } from './raise.js';
import type { Outcome } from './run-sql.js';
import { Scope, Variable, type Environment, type Lanes, type Values } from './variables.js';

/** Why a function's body cannot be followed, and where. */
export class CannotFollow extends Blocker {
  constructor(
    readonly place: string,
    readonly reason: string,
  ) {
    super(
      'unsupported_statement',
      `A preview cannot follow ${place}: ${reason}`,
      'Rewrite that part of the function, or call this operation without a plan.',
    );
  }
}

/** A block or a loop that is being run, with the lanes that have left it, or that go on to its next turn. */
interface Enclosure {
  readonly label: string | undefined;
  readonly isLoop: boolean;
  readonly exit: number[];
  readonly continue: number[];
  readonly outer: Enclosure | undefined;
}

interface Context extends Environment {
  readonly enclosure?: Enclosure | undefined;
  /** The error that a handler is dealing with. */
  readonly caught?: DatabaseError;
}

/** What a caller makes of a function's results. */
export interface Results {
  /** `RETURN` assigns its value to this. Without it, the value is not needed. */
  readonly variable?: Variable | undefined;
  /** `RETURN NEXT`, once its value has been assigned. */
  next?(): void;
  /** `RETURN QUERY`. */
  rows?(values: Values): Promise<void>;
}

/**
 * Follows a function's control flow. PostgreSQL evaluates each expression, and each write goes to the predictor.
 * Every method that runs steps takes the lanes that reach them, and returns those that come out at their end.
 */
export class Interpreter {
  readonly #found = Variable.scalar('boolean', 'f');
  readonly #rowCount = Variable.scalar('bigint', '0');

  constructor(
    private readonly name: string,
    private readonly results: Results,
  ) {}

  /** Returns the lanes that reach the end of the body without a `RETURN`. */
  run(environment: Environment, { body }: Program, lanes: Lanes): Promise<Lanes> {
    environment.scope.variables.set('found', this.#found).set(ROW_COUNT, this.#rowCount);
    return this.#steps(environment, body, lanes);
  }

  async #steps(context: Context, steps: readonly Step[], entering: Lanes): Promise<Lanes> {
    let lanes = entering;
    for (const step of steps) {
      if (lanes.length === 0) break;
      try {
        lanes = await this.#step(context, step, lanes);
      } catch (error) {
        throw isBeyondPreview(context.prediction, error)
          ? new CannotFollow(`line ${step.line} of ${this.name}()`, reasonFor(step, error))
          : error;
      }
    }
    return lanes;
  }

  async #step(context: Context, step: Step, lanes: Lanes): Promise<Lanes> {
    switch (step.kind) {
      case 'block':
        return this.#block(context, step, lanes);
      case 'if': {
        const [yes, no] = await divide(context, step.condition, lanes);
        return merged(await this.#steps(context, step.yes, yes), await this.#steps(context, step.no, no));
      }
      case 'loop':
        return this.#loop(context, step, lanes);
      case 'exit':
      case 'continue':
        for (const lane of lanes) enclosureFor(context.enclosure!, step.label)[step.kind].push(lane);
        return [];
      case 'assign':
        await runAssignment(context, step, lanes);
        return lanes;
      case 'sql':
        await this.#sql(context, step, lanes);
        return lanes;
      case 'call':
        await callProcedure(context, step.call, lanes);
        return lanes;
      case 'return':
      case 'return next': {
        const { variable } = this.results;
        if (step.value && variable) await evaluateInto(context, { variable }, step.value, lanes);
        if (step.kind === 'return') return [];
        this.results.next?.();
        return lanes;
      }
      case 'return query': {
        const outcome = await this.#query(context, step.query, lanes, { setsFound: true });
        await this.results.rows?.({ ...(await turnOf(context, outcome, [])), rows: outcome.rows[0]! });
        return lanes;
      }
      case 'raise': {
        const isRepeat = !step.condition && step.format.length + Object.keys(step.options).length === 0;
        const textOf = async (expression: string): Promise<Cell> =>
          (await evaluate(context, expression, [lanes[0]!])).rows[0]?.[0] ?? null;
        throw isRepeat ? context.caught : await errorOf(context.prediction.connection, step, textOf);
      }
      case 'unsupported':
        throw unsupported(step.what);
    }
  }

  async #block(outer: Context, block: Block, lanes: Lanes): Promise<Lanes> {
    const enclosure = enclose(outer, block);
    const context = { ...outer, enclosure, scope: new Scope(block.label, outer.scope) };
    for (const declaration of block.declarations) await declare(context, declaration, lanes);
    const ending = await (block.handlers.length > 0
      ? this.#protected(context, block, lanes)
      : this.#steps(context, block.body, lanes));
    return merged(ending, enclosure.exit);
  }

  /** Runs the body of a block that has `EXCEPTION`. */
  async #protected(context: Context, { body, handlers }: Block, lanes: Lanes): Promise<Lanes> {
    const { connection, journal, nested, bulk } = context.prediction;
    const [undo, earlierRows, earlierStatements] = [
      checkpoint(context.prediction),
      journal.rows,
      nested.length,
    ];
    try {
      return await recoverable(connection, () => this.#steps(context, body, lanes));
    } catch (error) {
      if (!isPredicted(error)) throw error;
      if (bulk) throw new OrderMatters();
      for (const { conditions, body: handling } of handlers) {
        if (!(await catches(connection, conditions, error.code!))) continue;
        // The server's row counters include what was rolled back, so execute could not account for it.
        const hasWritten = nested.slice(earlierStatements).some((statement) => 'written' in statement);
        if (hasWritten || journal.rows > earlierRows || error.table)
          throw unsupported('A handled error after a write');
        undo();
        const scope = handlerScope(context.scope, error, lanes);
        return this.#steps({ ...context, scope, caught: error }, handling, lanes);
      }
      throw error;
    }
  }

  async #loop(outer: Context, loop: Loop, lanes: Lanes): Promise<Lanes> {
    const enclosure = enclose(outer, loop);
    const { over } = loop;
    const outcome = over && (await runQuery(outer, over.query, lanes));
    const rowsByLane = new Map(outcome?.rows.map((rows, at) => [lanes[at]!, rows]));
    for (let [turning, turn] = [lanes, 0]; turning.length > 0; turn++) {
      if (turn === MAX_TURNS) throw unsupported(`A loop of ${MAX_TURNS.toLocaleString('en-US')} turns`);
      if (outcome) {
        const hasRow = (lane: number): boolean => turn < rowsByLane.get(lane)!.length;
        for (const lane of turning) if (!hasRow(lane)) enclosure.exit.push(lane);
        turning = turning.filter(hasRow);
        if (turning.length === 0) break;
        const values = await turnOf(
          outer,
          outcome,
          turning.map((lane) => rowsByLane.get(lane)![turn]!),
        );
        await assignInto(
          outer.prediction,
          over.targets.map((target) => placeOf(outer, target)),
          values,
          turning,
        );
      }
      turning = merged(
        await this.#steps({ ...outer, enclosure }, loop.body, turning),
        enclosure.continue.splice(0),
      );
    }
    for (const [lane, rows] of rowsByLane) this.#found.set(lane, [rows.length > 0 ? 't' : 'f']);
    return merged([], enclosure.exit);
  }

  async #sql(context: Context, { query, into, setsFound }: SqlStep, lanes: Lanes): Promise<void> {
    const outcome = await this.#query(context, query, lanes, { setsFound });
    if (!into) return;
    const takesOne = into.strict || (outcome.isWrite && 'text' in query);
    if (takesOne && outcome.rows.some(({ length }) => length > 1))
      throw databaseError('P0003', 'query returned more than one row');
    if (into.strict && outcome.rows.some(({ length }) => length === 0))
      throw databaseError('P0002', 'query returned no rows');
    const values = await turnOf(
      context,
      outcome,
      outcome.rows.map(([first]) => first ?? null),
    );
    await assignInto(
      context.prediction,
      into.targets.map((target) => placeOf(context, target)),
      values,
      lanes,
    );
    if (!outcome.isWrite)
      lanes.forEach((lane, at) => this.#rowCount.set(lane, [values.rows[at] ? '1' : '0']));
  }

  async #query(
    context: Context,
    query: Query,
    lanes: Lanes,
    { setsFound }: { setsFound: boolean },
  ): Promise<Outcome> {
    const outcome = await runQuery(context, query, lanes);
    outcome.counts.forEach((count, at) => {
      this.#rowCount.set(lanes[at]!, [String(count)]);
      if (setsFound) this.#found.set(lanes[at]!, [count > 0 ? 't' : 'f']);
    });
    return outcome;
  }
}

/**
 * Whether an error shows what a preview cannot do, as opposed to what the function would raise. A name or a type that
 * the server rejects may be a fault of the preview's form of the statement, and is not passed off as the app's.
 */
function isBeyondPreview({ origin }: Prediction, error: unknown): error is Error {
  if (error instanceof Blocker)
    return !(error instanceof CannotFollow) && error.code === 'unsupported_statement';
  const state = isPredicted(error) && raisedMessages.has(error) ? '' : (sqlState(error) ?? '');
  if (state === '42501') return origin.runsAs !== undefined;
  return hasSqlDetails(error) || (/^(42|25006)/.test(state) && state !== '42704');
}

/** A command that `EXECUTE` builds may have stored values in it, so what the error quotes of it is left out. */
function reasonFor(step: Step, { message }: Error): string {
  const query = step.kind === 'loop' ? step.over?.query : 'query' in step ? step.query : undefined;
  return query && 'command' in query ? message.replace(/".*"/s, '"..."') : message;
}

function handlerScope(outer: Scope, error: DatabaseError, lanes: Lanes): Scope {
  const scope = new Scope(undefined, outer);
  for (const [item, field] of Object.entries(ERROR_ITEMS)) {
    const variable = Variable.scalar('text', error[field] ?? '');
    // The context quotes the statement that failed, and the preview ran another form of it.
    if (field === 'where') for (const lane of lanes) variable.set(lane, [''], [0]);
    scope.variables.set(`#${item}`, variable);
  }
  scope.variables
    .set('sqlstate', Variable.scalar('text', error.code))
    .set('sqlerrm', Variable.scalar('text', error.message));
  return scope;
}

function enclose({ enclosure: outer }: Context, { kind, label }: Block | Loop): Enclosure {
  return { label, isLoop: kind === 'loop', exit: [], continue: [], outer };
}

function enclosureFor(innermost: Enclosure, label: string | undefined): Enclosure {
  const isMeant = label === undefined ? innermost.isLoop : innermost.label === label;
  return isMeant ? innermost : enclosureFor(innermost.outer!, label);
}

function merged(some: Lanes, others: Lanes): Lanes {
  return others.length === 0 ? some : some.concat(others).sort((a, b) => a - b);
}
