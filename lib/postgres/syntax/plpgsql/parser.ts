import { Cursor } from './cursor.js';
import {
  ROW_COUNT,
  type Block,
  type Declaration,
  type Handler,
  type Program,
  type Query,
  type Raise,
  type SqlStep,
  type Step,
  type StepBody,
  type Target,
} from './program.js';

const ENDS_STEPS = ['end', 'else', 'elsif', 'elseif', 'when', 'exception', ''];
const QUIET_LEVELS = ['debug', 'log', 'info', 'notice', 'warning'];
const UNSUPPORTED = ['open', 'fetch', 'move', 'close', 'commit', 'rollback', 'call'];

/** A counting loop may be left long before its end, so no more turns than this are fetched. */
export const MAX_TURNS = 100_000;

/**
 * Reads a PL/pgSQL body that PostgreSQL has accepted. libpg-query's parser for the language has no catalog, and so
 * rejects an assignment to a field of a `%ROWTYPE` variable.
 */
export function parsePlpgsql(source: string): Program {
  return new Parser(source).program();
}

/** Reduces the language to few kinds of step: `CASE` becomes `if`, and every loop is a `loop`. */
class Parser {
  readonly #cursor: Cursor;
  readonly #targets: Target[] = [];
  readonly #returns: string[] = [];
  #isComplete = true;

  constructor(source: string) {
    this.#cursor = new Cursor(source);
  }

  program(): Program {
    const cursor = this.#cursor;
    let prefersColumns = false;
    while (cursor.take('#')) {
      cursor.next();
      prefersColumns = cursor.identifier() === 'use_column' || prefersColumns;
    }
    let body: Step;
    try {
      body = { line: cursor.line, ...this.#block(this.#label()) };
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      body = { line: cursor.line, ...this.#unsupported(`A body in which ${error.message}`) };
    }
    const [targets, returns] = [this.#targets, this.#returns];
    return { body: [body], prefersColumns, isComplete: this.#isComplete, targets, returns };
  }

  #steps(): Step[] {
    const cursor = this.#cursor;
    const steps: Step[] = [];
    while (!ENDS_STEPS.includes(cursor.peek())) {
      const { line } = cursor;
      steps.push(...[this.#step()].flat().map((step) => ({ line, ...step })));
      cursor.expect(';');
    }
    return steps;
  }

  #step(): StepBody | StepBody[] {
    const cursor = this.#cursor;
    const label = this.#label();
    const word = cursor.peek();
    if ([':=', '=', '.', '['].includes(cursor.peek(1))) return this.#assignment();
    if (word === 'declare' || word === 'begin') return this.#block(label);
    if (['loop', 'while', 'for', 'foreach'].includes(word)) return this.#loop(label);
    if (word === 'exit' || word === 'continue') return this.#jump(word);
    if (UNSUPPORTED.includes(word)) return this.#unsupported(word.toUpperCase());
    if (cursor.take('null')) return [];
    if (cursor.take('if')) return this.#if();
    if (cursor.take('case')) return this.#case();
    if (cursor.take('return')) return this.#return();
    if (cursor.take('raise')) return this.#raise();
    if (cursor.take('assert')) return this.#assert();
    if (cursor.take('get')) return this.#diagnostics();
    if (cursor.take('execute')) return this.#execute();
    if (cursor.take('perform'))
      return { kind: 'sql', query: { text: `SELECT ${cursor.until()}` }, setsFound: true };
    return this.#sql();
  }

  #label(): string | undefined {
    const label = this.#cursor.take('<<') ? this.#cursor.identifier() : undefined;
    if (label !== undefined) this.#cursor.expect('>>');
    return label;
  }

  /** Moves past `END`, the words that belong to it and any label. */
  #end(...words: string[]): void {
    this.#cursor.expect('end', ...words);
    this.#cursor.until();
  }

  #block(label: string | undefined): Block {
    const cursor = this.#cursor;
    const declarations: Declaration[] = [];
    while (!cursor.take('begin')) if (!cursor.take('declare')) declarations.push(...this.#declaration());
    const body = this.#steps();
    const handlers: Handler[] = [];
    if (cursor.take('exception')) {
      while (cursor.take('when')) {
        const conditions = cursor.list(() => this.#condition(), 'or');
        cursor.expect('then');
        handlers.push({ conditions, body: this.#steps() });
      }
    }
    this.#end();
    return { kind: 'block', label, declarations, body, handlers };
  }

  /** A cursor is left out, and every step that uses one is unsupported. */
  #declaration(): Declaration[] {
    const cursor = this.#cursor;
    const name = cursor.identifier();
    const aliasFor = cursor.take('alias', 'for') ? cursor.identifier() : undefined;
    cursor.take('constant');
    const type = cursor.until('collate', 'not', 'default', ':=', '=');
    cursor.until('default', ':=', '=');
    const initial = cursor.peek() !== ';' && cursor.next() ? cursor.until() : undefined;
    cursor.expect(';');
    if (/^(no\s+)?(scroll\s+)?cursor\b/i.test(type)) return [];
    return [aliasFor === undefined ? { name, type, initial } : { name, aliasFor }];
  }

  #condition(): string {
    const cursor = this.#cursor;
    return cursor.take('sqlstate') ? cursor.next().slice(1, -1) : cursor.identifier();
  }

  #target(): Target {
    const target = this.#cursor.dottedName();
    this.#targets.push(target);
    return target;
  }

  #assignment(): StepBody {
    const target = this.#target();
    if (this.#cursor.next() === '[') return this.#unsupported('An assignment to an element');
    return { kind: 'assign', target, value: this.#cursor.until() };
  }

  #if(): StepBody {
    const cursor = this.#cursor;
    const condition = cursor.until('then');
    cursor.expect('then');
    const yes = this.#steps();
    const { line } = cursor;
    if (cursor.take('elsif') || cursor.take('elseif'))
      return { kind: 'if', condition, yes, no: [{ line, ...this.#if() }] };
    const no = cursor.take('else') ? this.#steps() : [];
    this.#end('if');
    return { kind: 'if', condition, yes, no };
  }

  #case(): Step[] {
    const cursor = this.#cursor;
    const subject = cursor.until('when');
    const branches = (): Step[] => {
      const { line } = cursor;
      if (cursor.take('else')) return this.#steps();
      if (!cursor.take('when')) return [{ line, ...failure('20000', `'case not found'`) }];
      const test = cursor.until('then');
      cursor.expect('then');
      const condition = subject ? `(${subject}) IN (${test})` : test;
      return [{ line, kind: 'if', condition, yes: this.#steps(), no: branches() }];
    };
    const steps = branches();
    this.#end('case');
    return steps;
  }

  #loop(label: string | undefined): StepBody {
    const cursor = this.#cursor;
    const { line } = cursor;
    const body = (): Step[] => {
      cursor.expect('loop');
      const steps = this.#steps();
      this.#end('loop');
      return steps;
    };
    if (cursor.take('while')) {
      const leave: Step = { line, kind: 'exit', label: undefined };
      const test: Step = { line, kind: 'if', condition: cursor.until('loop'), yes: [], no: [leave] };
      return { kind: 'loop', label, body: [test, ...body()] };
    }
    if (!cursor.take('for') && !cursor.take('foreach')) return { kind: 'loop', label, body: body() };

    const targets = cursor.list(() => this.#target());
    const isSliced = cursor.until('in') !== '';
    cursor.expect('in');
    const counts = cursor.lookAhead(() => (cursor.until('..', 'loop'), cursor.peek() === '..'));
    const isCursor = !counts && ['loop', '('].includes(cursor.peek(1)) && !startsQuery(cursor.peek());
    const query = counts ? this.#range() : this.#rowsOfLoop();
    const loop = { kind: 'loop', label, over: { query, targets }, body: body() } as const;
    if (isSliced || isCursor) return this.#unsupported(isSliced ? 'FOREACH SLICE' : 'A loop over a cursor');
    if (!counts) return loop;
    const counter = { name: targets[0]![0]!, type: 'integer', initial: undefined };
    return { kind: 'block', label, declarations: [counter], body: [{ line, ...loop }], handlers: [] };
  }

  #range(): Query {
    const cursor = this.#cursor;
    const sign = cursor.take('reverse') ? '-' : '';
    const first = cursor.until('..');
    cursor.expect('..');
    const last = cursor.until('by', 'loop');
    const step = cursor.take('by') ? cursor.until('loop') : '1';
    const series = `pg_catalog.generate_series((${first})::int, (${last})::int, ${sign}(${step})::int)`;
    return { text: `SELECT ${series} LIMIT ${MAX_TURNS + 1}` };
  }

  #rowsOfLoop(): Query {
    const cursor = this.#cursor;
    if (cursor.take('array')) return { text: `SELECT * FROM pg_catalog.unnest(${cursor.until('loop')})` };
    return this.#query('loop');
  }

  #query(...endings: string[]): Query {
    const cursor = this.#cursor;
    if (!cursor.take('execute')) return { text: cursor.until(...endings) };
    return { command: cursor.until('using', ...endings), using: this.#using(...endings) };
  }

  #using(...endings: string[]): string[] {
    const cursor = this.#cursor;
    return cursor.take('using') ? cursor.list(() => cursor.until(',', ...endings)) : [];
  }

  #into(): SqlStep['into'] {
    const cursor = this.#cursor;
    if (!cursor.take('into')) return undefined;
    return { strict: cursor.take('strict'), targets: cursor.list(() => this.#target()) };
  }

  #execute(): SqlStep {
    const command = this.#cursor.until('into', 'using');
    const [into, using] = [this.#into(), this.#using('into')];
    return { kind: 'sql', query: { command, using }, into: into ?? this.#into(), setsFound: false };
  }

  /** `INTO` may stand almost anywhere in a statement, and is taken out of it. */
  #sql(): SqlStep {
    const cursor = this.#cursor;
    const setsFound = !['notify', 'set', 'lock'].includes(cursor.peek());
    let text = cursor.until('into');
    while (['insert', 'merge'].includes(cursor.peek(-1)) && cursor.take('into'))
      text += ` INTO ${cursor.until('into')}`;
    const into = this.#into();
    return { kind: 'sql', into, query: { text: `${text} ${cursor.until()}`.trim() }, setsFound };
  }

  #jump(kind: 'exit' | 'continue'): StepBody {
    const cursor = this.#cursor;
    const { line } = cursor;
    cursor.next();
    const jump = { kind, label: [';', 'when'].includes(cursor.peek()) ? undefined : cursor.identifier() };
    if (!cursor.take('when')) return jump;
    return { kind: 'if', condition: cursor.until(), yes: [{ line, ...jump }], no: [] };
  }

  #return(): StepBody {
    const cursor = this.#cursor;
    if (cursor.take('query')) return { kind: 'return query', query: this.#query() };
    const [kind, value] = [cursor.take('next') ? 'return next' : 'return', cursor.until()] as const;
    if (value) this.#returns.push(value);
    return { kind, value: value || undefined };
  }

  /** A notice changes nothing, and is left out. */
  #raise(): Raise | [] {
    const cursor = this.#cursor;
    if (QUIET_LEVELS.includes(cursor.peek())) return (cursor.until(), []);
    cursor.take('exception');
    const hasFormat = /^(e?'|\$)/.test(cursor.peek());
    const format = hasFormat ? cursor.list(() => cursor.until(',', 'using')) : [];
    const condition = [';', 'using'].includes(cursor.peek()) ? undefined : this.#condition();
    const option = (): [string, string] => [cursor.identifier(), (cursor.next(), cursor.until(','))];
    const options = Object.fromEntries(cursor.take('using') ? cursor.list(option) : []);
    return { kind: 'raise', condition, format, options };
  }

  #assert(): StepBody {
    const cursor = this.#cursor;
    const [line, condition] = [cursor.line, cursor.until(',')];
    const message = `coalesce((${cursor.take(',') ? cursor.until() : 'NULL'})::text, 'assertion failed')`;
    return { kind: 'if', condition, yes: [], no: [{ line, ...failure('P0004', message) }] };
  }

  #diagnostics(): StepBody {
    const cursor = this.#cursor;
    cursor.until('diagnostics');
    cursor.next();
    const target = this.#target();
    cursor.next();
    if (cursor.take('row_count') && cursor.peek() === ';')
      return { kind: 'assign', target, value: `"${ROW_COUNT}"` };
    return this.#unsupported('GET DIAGNOSTICS of anything but ROW_COUNT');
  }

  #unsupported(what: string): StepBody {
    this.#isComplete = false;
    this.#cursor.until();
    return { kind: 'unsupported', what };
  }
}

function startsQuery(word: string): boolean {
  return ['select', 'values', 'with', 'execute', 'array', '('].includes(word);
}

function failure(condition: string, message: string): Raise {
  return { kind: 'raise', condition, format: [], options: { message } };
}
