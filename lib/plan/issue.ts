import type { Json } from './json.js';
import { SharedClass } from './shared-class.js';

export type Severity = 'error' | 'warning' | 'info';

export interface Issue {
  readonly severity: Severity;
  readonly code: string;
  /** A JSON Pointer into the request, when one field is at fault. */
  readonly path: string | null;
  readonly message: string;
  readonly blocks_execution: boolean;
  readonly repair: string | null;
  /** The error body that a direct call would have got, without credentials, and shortened if it is long. */
  readonly details?: Json;
}

export interface IssueInput {
  readonly code: string;
  readonly message: string;
  readonly path?: string | null;
  readonly repair?: string | null;
  readonly details?: Json;
}

/** Something the plan depends on and could not check. */
export interface Assumption {
  readonly dependency: string;
  readonly message: string;
  readonly required: boolean;
}

export function issue(severity: Severity, input: IssueInput): Issue {
  const { code, message, path = null, repair = null, details } = input;
  const found = { severity, code, path, message, blocks_execution: severity === 'error', repair };
  return details === undefined ? found : { ...found, details };
}

const PLAIN_KEYS = ['statusCode', 'error', 'message', 'code', 'errorCode', 'path', 'repair'];

/** Whether an issue's `details` have anything beyond its own fields. Nest's default error body does not. */
export function saysMore(details: Json | undefined): boolean {
  const isPlain = ([key, value]: [string, Json]): boolean =>
    PLAIN_KEYS.includes(key) && [value].flat().every((part) => typeof part !== 'object');
  return typeof details === 'object' && details !== null && !Object.entries(details).every(isPlain);
}

/** The library's refusal to go on with a run. It stays on the plan even if the handler catches it. */
@SharedClass('Blocker')
export class Blocker extends Error implements IssueInput {
  override readonly name = 'Blocker';

  constructor(
    readonly code: string,
    message: string,
    readonly repair: string,
  ) {
    super(message);
  }
}

/** The issues and assumptions of one run, each listed once. */
export class Findings {
  readonly #issues = new Map<string, Issue>();
  readonly #assumptions = new Map<string, Assumption>();
  #refusal: Blocker | undefined;

  get issues(): Issue[] {
    return [...this.#issues.values()];
  }

  get assumptions(): Assumption[] {
    return [...this.#assumptions.values()];
  }

  /** The first refusal by the library, if there was one. */
  get refusal(): Blocker | undefined {
    return this.#refusal;
  }

  add(severity: Severity, input: IssueInput): void {
    const found = issue(severity, input);
    this.#issues.set(JSON.stringify(found), found);
  }

  refuse(blocker: Blocker): Blocker {
    this.#refusal ??= blocker;
    this.add('error', blocker);
    return blocker;
  }

  assume(dependency: string, message: string, required = true): void {
    this.#assumptions.set(`${dependency}\n${message}`, { dependency, message, required });
  }
}

export function unsupported(
  what: string,
  repair = 'Rewrite the statement, or call this operation without a plan.',
): Blocker {
  return new Blocker('unsupported_statement', `${what} cannot be previewed.`, repair);
}
