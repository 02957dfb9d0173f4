import { createHash } from 'node:crypto';
import { loadModule, normalizeSync, parseSync, type Node } from 'libpg-query';
import pg from 'pg';
import { unsupported, type Blocker } from '../../plan/issue.js';
import { findReferences, type References } from './references.js';
import { Tokens } from './tokens.js';
import { unwrap, type NodeType } from './tree.js';

/** Limits the cache by the length of its statements. A syntax tree is some thirty times the size of its text. */
const CACHED_CHARACTERS = 1_000_000;

const CHANGES_SETTING = /^\s*((re)?set\s|select\s+set_config)/i;

const cache = new Map<string, Statement>();
let cachedCharacters = 0;

/** One parsed statement. It depends on its text alone, so every run shares it. */
export class Statement {
  readonly type: NodeType;
  readonly references: Readonly<References>;
  #tokens: Tokens | undefined;
  #fingerprint: string | undefined;

  constructor(
    /** Without any final semicolon. */
    readonly text: string,
    readonly node: Node,
  ) {
    this.type = Object.keys(node)[0] as NodeType;
    this.references = findReferences(node);
  }

  get tokens(): Tokens {
    return (this.#tokens ??= new Tokens(this.text));
  }

  get fingerprint(): string {
    return (this.#fingerprint ??= createHash('sha256').update(this.text).digest('base64url').slice(0, 16));
  }
}

export function loadParser(): Promise<void> {
  return loadModule().catch((cause: unknown) => {
    throw new Error(
      "The SQL parser could not load its WebAssembly file, which bundlers leave out. Mark 'libpg-query' as external, and " +
        'deploy it in node_modules. Or copy node_modules/libpg-query/wasm/libpg-query.wasm into the folder of the bundle. ' +
        'An ESM bundle must then define __dirname too, as import.meta.dirname.',
      { cause },
    );
  });
}

export function parse(text: string): Statement {
  const statement = cache.get(text) ?? parseUncached(text);
  if (!cache.delete(text)) cachedCharacters += text.length;
  cache.set(text, statement);
  for (const oldest of cache.keys()) {
    if (cachedCharacters <= CACHED_CHARACTERS) break;
    cache.delete(oldest);
    cachedCharacters -= oldest.length;
  }
  return statement;
}

/** An expression from the catalog, as the statement `SELECT <expression>`. */
export function parseExpression(expression: string): Statement {
  return parse(`SELECT ${expression}`);
}

/** A statement with placeholders for its literals and without comments, since either can hold a value. */
export function withoutLiterals(text: string): string {
  const tokens = new Tokens(normalizeSync(text));
  return tokens.render(tokens.all).trim();
}

function parseUncached(text: string): Statement {
  const [first, ...others] = parseSync(text).stmts ?? [];
  if (!first?.stmt) throw unsupported('An empty statement');
  if (others.length > 0)
    throw unsupported('A call with several statements', 'Send one statement in each call.');
  const end = first.stmt_len && (first.stmt_location ?? 0) + first.stmt_len;
  return new Statement(end ? Buffer.from(text).toString('utf8', 0, end) : text, first.stmt);
}

/** Splits a call that only changes settings, such as `SET ROLE a; SET app.tenant = 1`. Any other call stays whole. */
export function splitSettings(text: string): string[] {
  if (!CHANGES_SETTING.test(text) || !/;\s*\S/.test(text)) return [text];
  try {
    const bytes = Buffer.from(text);
    const parts = parseSync(text).stmts!.map(({ stmt_location: start = 0, stmt_len: length }) =>
      bytes.toString('utf8', start, length ? start + length : undefined),
    );
    return parts.every((part) => CHANGES_SETTING.test(part)) ? parts : [text];
  } catch {
    // The caller parses the text again, and handles the syntax error then.
    return [text];
  }
}

/** `NOTIFY` as the call that does the same. Any other statement stays as it is. */
export function notifyAsCall(statement: Statement): Statement {
  const { conditionname, payload = '' } = unwrap(statement.node, 'NotifyStmt') ?? {};
  if (conditionname === undefined) return statement;
  return parse(
    `SELECT pg_catalog.pg_notify(${pg.escapeLiteral(conditionname)}, ${pg.escapeLiteral(payload)})`,
  );
}

export function unsupportedKind({ tokens }: Statement): Blocker {
  return unsupported(`A ${tokens.render([0, 1]).trim().toUpperCase()} statement`);
}
