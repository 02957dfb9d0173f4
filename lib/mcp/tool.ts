import type { ToolAnnotations } from '@modelcontextprotocol/server';
import type { PlatformRequest } from '../http/platform.js';
import { isRecord } from '../plan/json.js';
import type { Conflict } from '../plan/problem.js';
import type { JsonSchema } from './dto-schema.js';

export type Arguments = Readonly<Record<string, unknown>>;

export interface Tool {
  readonly name: string;
  readonly description: string;
  readonly annotations: ToolAnnotations;
  readonly inputSchema: JsonSchema;
  /** `request` is the MCP request, whose credentials the call uses. */
  call(input: Arguments, request: PlatformRequest): Promise<{ data: object; text: string }>;
}

/** A call that was turned down, by the library, by the app, or for its arguments. */
export class ToolRefusal extends Error {
  override readonly name = 'Refused';

  constructor(
    readonly problem: Readonly<{
      status: number;
      code: string;
      detail: string;
      repair?: string | null;
      /** A JSON Pointer into the tool's arguments. */
      path?: string;
      conflicts?: readonly Conflict[];
    }>,
  ) {
    super(problem.detail);
  }
}

export function invalidArgument(at: readonly string[], detail: string): ToolRefusal {
  const path = at.map((key) => `/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
  const repair = "Follow the tool's input schema, and call it again.";
  return new ToolRefusal({ status: 400, code: 'invalid_arguments', path, detail, repair });
}

/** An argument in the wrong place must not be dropped: a filter that is left out widens a write. */
export function assertOnly(input: Arguments, known: readonly string[], at: readonly string[] = []): void {
  const stray = Object.keys(input).find((key) => !known.includes(key));
  if (stray !== undefined)
    throw invalidArgument([...at, stray], `It is not one of: ${known.join(', ') || '(none)'}.`);
}

export function objectAt(input: Arguments, key: string): Arguments {
  const value = input[key] ?? {};
  if (isRecord(value)) return value;
  throw invalidArgument([key], 'It must be an object.');
}
