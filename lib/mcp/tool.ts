import type { ToolAnnotations } from '@modelcontextprotocol/server';
import type { PlatformRequest } from '../http/platform.js';
import { isRecord, pointerStep, type Json } from '../plan/json.js';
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

/** The part of a `Problem` that an agent is told. The app's own refusals are given this form too. */
export interface ToolProblem {
  readonly status: number;
  readonly code: string;
  readonly detail: string;
  readonly repair?: string | null;
  /** A JSON Pointer into the tool's arguments. */
  readonly path?: string;
  readonly conflicts?: readonly Conflict[];
  /** The body of the app's own refusal. */
  readonly details?: Json;
}

/** A call that was refused by the library, by the app, or for its arguments. */
export class ToolRefusal extends Error {
  override readonly name = 'Refused';

  constructor(readonly problem: ToolProblem) {
    super(problem.detail);
  }
}

export function invalidArgument(at: readonly string[], detail: string): ToolRefusal {
  const path = at.map(pointerStep).join('');
  const repair = "Follow the tool's input schema, and call it again.";
  return new ToolRefusal({ status: 400, code: 'invalid_arguments', path, detail, repair });
}

/** Refuses unknown arguments. Ignoring one could drop a misplaced filter, and so widen a write. */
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
