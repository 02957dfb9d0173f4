import { STATUS_CODES } from 'node:http';
import { snakeCase } from '../plan/column-names.js';
import type { IssueInput } from '../plan/issue.js';
import { isRecord, pointerStep } from '../plan/json.js';

/** The part of class-validator's `ValidationError` that is needed here. */
export interface FieldError {
  readonly property?: string | undefined;
  readonly constraints?: Readonly<Record<string, string>> | undefined;
  readonly children?: readonly FieldError[] | undefined;
}

/** The issues that a 4xx stands for, from the body that was thrown or else the one that a filter sent. */
export function requestIssues(
  status: number,
  thrown: unknown,
  sent?: unknown,
  fields: readonly FieldError[] = [],
): IssueInput[] {
  if (status < 400 || status >= 500) return [];
  const records = [thrown, sent].filter(isRecord);
  const stringsIn = (value: unknown): string[] => [value].flat().filter((part) => typeof part === 'string');
  const text = (key: string): string | undefined =>
    records.map((body) => stringsIn(body[key]).join('; ')).find(Boolean);
  const name = STATUS_CODES[status] ?? `Status ${status}`;
  const code = text('code') ?? snakeCase(name);

  const byField = fields.flatMap((field) => fieldIssues(field, '', code));
  if (byField.length > 0) return byField;
  const message = text('message') ?? text('detail') ?? (typeof thrown === 'string' ? thrown : name);
  // In what a filter sends, `path` is usually the URL.
  const path = isRecord(thrown) && typeof thrown.path === 'string' ? thrown.path : null;
  return [{ code, message, path, repair: text('repair') ?? null }];
}

/** The body of an `HttpException`, from whichever copy of Nest it comes. */
export function thrownBody(exception: unknown): unknown {
  return isRecord(exception) && typeof exception.getResponse === 'function'
    ? exception.getResponse()
    : undefined;
}

function fieldIssues(
  { property, constraints = {}, children = [] }: FieldError,
  parent: string,
  code: string,
): IssueInput[] {
  const path = property === undefined ? parent : parent + pointerStep(String(property));
  const message = Object.values(constraints).join('; ');
  return [
    ...(message ? [{ code, path, message }] : []),
    ...children.flatMap((child) => fieldIssues(child, path, code)),
  ];
}
