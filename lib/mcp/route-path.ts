import { parse, type Token } from 'path-to-regexp';
import type { PlatformRequest } from '../http/platform.js';
import { toPattern, type Route } from '../http/routes.js';
import { invalidArgument, type Arguments } from './tool.js';

export interface PathParameter {
  readonly name: string;
  readonly required: boolean;
}

/** A route's path, to be filled with an agent's values so that it leads to that route and no other. */
export class RoutePath {
  /** The parameters that an agent gives. The others are `inherited` from the MCP endpoint's own path. */
  readonly parameters: readonly PathParameter[];
  readonly #tokens: readonly Token[];
  readonly #sameMethodRoutes: readonly Route[];

  constructor(
    readonly method: string,
    readonly pattern: string,
    private readonly inherited: readonly string[],
    routes: readonly Route[],
  ) {
    this.#tokens = parse(toPattern(pattern)).tokens;
    this.parameters = parametersOf(this.#tokens, true).filter(({ name }) => !inherited.includes(name));
    this.#sameMethodRoutes = routes.filter((route) => route.method === method || route.method === 'ALL');
  }

  /** The path with the values in it. `at` locates them among the tool's arguments, for error messages. */
  fill(values: Arguments, request: PlatformRequest, at: readonly string[] = []): string {
    const texts = new Map(this.inherited.map((name) => [name, toSegment(request.params?.[name], [name])]));
    for (const { name, required } of this.parameters) {
      if (required || (values[name] ?? null) !== null)
        texts.set(name, toSegment(values[name], [...at, name]));
    }
    const path = join(this.#tokens, texts)!;
    // The id "export" would turn /users/:id into /users/export.
    for (const { name } of this.parameters.filter((parameter) => texts.has(parameter.name))) {
      const neutral = join(this.#tokens, new Map(texts).set(name, '%00'))!;
      if (this.#sameMethodRoutes.some((other) => matches(other, path) && !matches(other, neutral)))
        throw invalidArgument([...at, name], 'This value is the name of another route.');
    }
    return path;
  }
}

function parametersOf(tokens: readonly Token[], required: boolean): PathParameter[] {
  return tokens.flatMap((token) => {
    if (token.type === 'group') return parametersOf(token.tokens, false);
    return token.type === 'text' ? [] : [{ name: token.name, required }];
  });
}

/** Joins the tokens into a path, leaving out optional groups that lack a value. Undefined if any other is missing. */
function join(tokens: readonly Token[], texts: ReadonlyMap<string, string>): string | undefined {
  const parts = tokens.map((token) => {
    if (token.type === 'group') return join(token.tokens, texts) ?? '';
    return token.type === 'text' ? token.value : texts.get(token.name);
  });
  return parts.includes(undefined) ? undefined : parts.join('');
}

function toSegment(value: unknown, at: readonly string[]): string {
  if (typeof value !== 'string' && typeof value !== 'number' && typeof value !== 'boolean')
    throw invalidArgument(at, 'It is required, as a string or a number.');
  // Parsing the JSON has already rounded such a number, so it could name another row.
  if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER)
    throw invalidArgument(at, 'A number this large must be given as a string.');
  // A URL parser resolves "." and ".." however they are encoded.
  if (/^\.{0,2}$|\p{Surrogate}/u.test(String(value)))
    throw invalidArgument(at, 'A path cannot hold an empty value, "." or "..", or broken Unicode.');
  return encodeURIComponent(value);
}

function matches(route: Route, path: string): boolean {
  const wanted = route.path.toLowerCase().split('/');
  const given = path.toLowerCase().split('/');
  const fits = (part: string, at: number): boolean =>
    part.includes(':') || [part, encodeURIComponent(part).toLowerCase()].includes(given[at]!);
  return wanted.length === given.length && wanted.every(fits);
}
