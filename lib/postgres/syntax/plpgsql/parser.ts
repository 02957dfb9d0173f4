import { Cursor } from './cursor.js';
import {
  ERROR_ITEMS,
  type Accessor,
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
const UNSUPPORTED = ['open', 'fetch', 'move', 'close', 'commit', 'rollback'];

/** A counting loop may be left long before its end, so no more turns than this are fetched. */
export const MAX_TURNS = 100_000;

/**
 * Reads a PL/pgSQL body that PostgreSQL has accepted. libpg-query's parser for the language has no catalog, and so
 * rejects an assignment to a field of a `%ROWTYPE` variable.
 */
export function parsePlpgsql(source: string): Program {
  return new Parser(source).program();
}

interface BoundCursor {
  readonly text: string;
  readonly parameters: readonly Readonly<{ name: string; type: string }>[];
}

/** Reduces the language to few kinds of step: `CASE` becomes `if`, and every loop is a `loop`. */
class Parser {
  readonly #cursor: Cursor;
  readonly #targets: Target[] = [];
  readonly #returns: string[] = [];
  readonly #boundCursors = new Map<string, BoundCursor>();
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
    if (cursor.take('call')) return { kind: 'call', call: cursor.until() };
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
    const outerCursors = [...this.#boundCursors];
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
    for (const [name, bound] of outerCursors) this.#boundCursors.set(name, bound);
    return { kind: 'block', label, declarations, body, handlers };
  }

  #declaration(): Declaration[] {
    const cursor = this.#cursor;
    const name = cursor.identifier();
    if (cursor.take('cursor') || cursor.take('scroll', 'cursor') || cursor.take('no', 'scroll', 'cursor')) {
      this.#boundCursors.set(name, this.#boundCursor());
      return [];
    }
    const aliasFor = cursor.take('alias', 'for') ? cursor.identifier() : undefined;
    cursor.take('constant');
    const type = cursor.until('collate', 'not', 'default', ':=', '=');
    const notNull = /\bnot\s+null$/i.test(cursor.until('default', ':=', '='));
    const initial = cursor.peek() !== ';' && cursor.next() ? cursor.until() : undefined;
    cursor.expect(';');
    return [aliasFor === undefined ? { name, type, initial, notNull } : { name, aliasFor }];
  }

  #boundCursor(): BoundCursor {
    const cursor = this.#cursor;
    const parameters = cursor.bracketedList(() => ({
      name: cursor.identifier(),
      type: cursor.until(',', ')'),
    }));
    if (!cursor.take('is')) cursor.expect('for');
    const text = cursor.until();
    cursor.expect(';');
    return { text, parameters };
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
    const cursor = this.#cursor;
    const target = this.#target();
    const path: Accessor[] = [];
    for (let mark = cursor.next(); mark === '.' || mark === '['; mark = cursor.next()) {
      path.push(
        mark === '.'
          ? { field: cursor.identifier() }
          : { bounds: cursor.list(() => cursor.until(':', ']'), ':') },
      );
      if (mark === '[') cursor.expect(']');
    }
    return { kind: 'assign', target, path, value: cursor.until() };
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

  #case(): Block {
    const cursor = this.#cursor;
    const subject = cursor.until('when');
    const branches = (): Step[] => {
      const { line } = cursor;
      if (cursor.take('else')) return this.#steps();
      if (!cursor.take('when')) return [{ line, ...failure('20000', `'case not found'`) }];
      const test = cursor.until('then');
      cursor.expect('then');
      const condition = subject ? `"#case" IN (${test})` : test;
      return [{ line, kind: 'if', condition, yes: this.#steps(), no: branches() }];
    };
    const steps = branches();
    this.#end('case');
    return blockOf(subject ? [{ name: '#case', value: subject }] : [], steps);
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
    const { query, declarations = [], checks = [] } = this.#turns(targets[0]![0]!);
    const loop = { line, kind: 'loop', label, over: { query, targets }, body: body() } as const;
    if (isSliced) return this.#unsupported('FOREACH SLICE');
    return { ...blockOf(declarations, [...checks, loop]), label };
  }

  /** The query that gives a `FOR` or `FOREACH` its turns, with the variables that the loop declares. */
  #turns(target: string): { query: Query; declarations?: Declaration[]; checks?: Step[] } {
    const cursor = this.#cursor;
    const { line } = cursor;
    const refuseNull = (name: string, what: string): Step => {
      const yes = [{ line, ...failure('22004', `'${what} be null'`) }];
      return { line, kind: 'if', condition: `"${name}" IS NULL`, yes, no: [] };
    };
    if (cursor.take('array')) {
      return {
        query: { text: 'SELECT * FROM pg_catalog.unnest("#array")' },
        declarations: [{ name: '#array', value: cursor.until('loop') }],
        checks: [refuseNull('#array', 'FOREACH expression must not')],
      };
    }
    if (!cursor.lookAhead(() => (cursor.until('..', 'loop'), cursor.peek() === '..'))) {
      const bound = this.#boundCursors.get(cursor.lookAhead(() => cursor.identifier()));
      if (!bound) return { query: this.#query('loop') };
      return {
        query: this.#opening(bound),
        declarations: [{ name: target, type: 'record', initial: undefined }],
      };
    }
    const sign = cursor.take('reverse') ? '-' : '';
    const first = cursor.until('..');
    cursor.expect('..');
    const last = cursor.until('by', 'loop');
    const step = cursor.take('by') ? cursor.until('loop') : '1';
    const integers = [['#first', first], ['#last', last], ['#step', step], [target]] as const;
    return {
      query: {
        text: `SELECT pg_catalog.generate_series("#first", "#last", ${sign}"#step") LIMIT ${MAX_TURNS + 1}`,
      },
      declarations: integers.map(([name, initial]) => ({ name, type: 'integer', initial })),
      checks: [
        refuseNull('#first', 'lower bound of FOR loop cannot'),
        refuseNull('#last', 'upper bound of FOR loop cannot'),
      ],
    };
  }

  /** A cursor's name and its arguments, as the query that they stand for. */
  #opening({ text, parameters }: BoundCursor): Query {
    const cursor = this.#cursor;
    cursor.next();
    const given = cursor.bracketedList(() => {
      const name = [':=', '=>'].includes(cursor.peek(1)) ? cursor.identifier() : undefined;
      if (name !== undefined) cursor.next();
      return { name, value: cursor.until(',', ')') };
    });
    const valueOf = (name: string, at: number): string =>
      (given.find((item) => item.name === name) ?? given[at]!).value;
    return {
      text,
      parameters: parameters.map(({ name, type }, at) => ({ name, type, initial: valueOf(name, at) })),
    };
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

  /** A notice changes nothing, so only the calls among its values are kept. */
  #raise(): Raise | Block[] {
    const cursor = this.#cursor;
    if (QUIET_LEVELS.some((level) => cursor.take(level))) {
      const [, ...values] = cursor.list(() => cursor.until(',', 'using'));
      cursor.until();
      return values
        .filter((value) => value.includes('('))
        .map((value) => blockOf([{ name: '#notice', value: `(${value})::text` }], []));
    }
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

  #diagnostics(): StepBody[] {
    const cursor = this.#cursor;
    cursor.until('diagnostics');
    cursor.next();
    return cursor.list((): StepBody => {
      const target = this.#target();
      cursor.next();
      const item = cursor.identifier();
      if (item === 'row_count' || item in ERROR_ITEMS) return { kind: 'assign', target, value: `"#${item}"` };
      return this.#unsupported(`GET DIAGNOSTICS of ${item.toUpperCase()}`);
    });
  }

  #unsupported(what: string): StepBody {
    this.#isComplete = false;
    this.#cursor.until();
    return { kind: 'unsupported', what };
  }
}

function blockOf(declarations: readonly Declaration[], body: readonly Step[]): Block {
  return { kind: 'block', label: undefined, declarations, body, handlers: [] };
}

function failure(condition: string, message: string): Raise {
  return { kind: 'raise', condition, format: [], options: { message } };
}
