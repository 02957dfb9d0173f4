import type { Issue } from './issue.js';
import { isRecord } from './json.js';
import type { Action, ChangedRow, ChangeGroup, EffectGroup, Execution, Plan, Value, Values } from './plan.js';
import { plural } from './summary.js';

export interface RenderOptions {
  /** How many rows or items to print for each group. Default 5. */
  readonly items?: number;
}

const SIGN: Record<Action, string> = { insert: '+', update: '~', delete: '-' };

/** Control, line-separator and direction characters could forge or hide a line of the plan. */
const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** A plan or an execution as text for a terminal, in the manner of `terraform plan`. */
export function renderPlan(plan: Plan | Execution, { items = 5 }: RenderOptions = {}): string {
  const preview = plan.mode === 'preview' ? plan : undefined;
  const sections = [
    heading(plan),
    preview?.validation.flatMap(issueLines) ?? [],
    preview?.assumptions.map(({ dependency, message }) => `? assumes ${dependency}: ${message}`) ?? [],
    ...plan.changes.map((group) => changeLines(group, items)),
    ...plan.effects.map((group) => effectLines(group, items)),
    [totals(plan)],
  ];
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.map(printable).join('\n'))
    .join('\n\n');
}

function heading(plan: Plan | Execution): string[] {
  if (plan.mode === 'execute') return [`Executed ${plan.plan_id}${plan.replayed ? ' (replayed)' : ''}`];
  const identity = plan.plan_id === null ? [] : [`${plan.plan_id}, expires ${plan.expires_at}`];
  return [`${plan.operation} (${plan.status}): ${plan.summary}`, ...identity];
}

function issueLines({ severity, code, path, message, repair }: Issue): string[] {
  const line = `! ${severity} ${code}${path ? ` at ${path}` : ''}: ${message}`;
  return repair ? [line, `    ${repair}`] : [line];
}

function changeLines(group: ChangeGroup, limit: number): string[] {
  const { table, action, soft_delete, cause, count, rows } = group;
  const why = cause.type === 'cascade' ? `, by cascade from ${cause.from}` : '';
  const title = `${SIGN[action]} ${table}: ${soft_delete ? 'soft-delete' : action} ${plural(count, 'row')}${why}`;
  return listing(
    title,
    rows.slice(0, limit).map((row) => `${SIGN[action]} ${rowText(row)}`),
    count,
  );
}

function effectLines(
  { type, kind, cause, irreversible, count, items }: EffectGroup,
  limit: number,
): string[] {
  const traits = [kind, ...(irreversible ? ['irreversible'] : []), ...(cause ? [`cause: ${cause}`] : [])];
  const lines = items.slice(0, limit).map((item) => (isFields(item) ? fields(item) : valueText(item)));
  return listing(`> ${type} x ${count} (${traits.join(', ')})`, lines, count);
}

function listing(title: string, lines: readonly string[], count: number): string[] {
  const rest = count > lines.length ? [`... and ${(count - lines.length).toLocaleString('en-US')} more`] : [];
  return [title, ...[...lines, ...rest].map((line) => `    ${line}`)];
}

function rowText({ key, before, after }: ChangedRow): string {
  if (!before || !after) return fields({ ...key, ...before, ...after });
  const changes = Object.keys(after).map(
    (name) => `${name}: ${valueText(before[name])} -> ${valueText(after[name])}`,
  );
  return `[${fields(key)}] ${changes.join(', ')}`;
}

function fields(values: Values): string {
  return Object.entries(values)
    .map(([name, value]) => `${name} = ${valueText(value)}`)
    .join(', ');
}

function isFields(value: Value): value is Values {
  return isRecord(value) && !('$hidden' in value || '$unknown' in value);
}

function valueText(value: Value | undefined): string {
  if (isRecord(value) && '$hidden' in value) return '(hidden)';
  if (isRecord(value) && '$unknown' in value) return '(known after execute)';
  return JSON.stringify(value);
}

function totals({ mode, changes, effects }: Plan | Execution): string {
  const sum = (groups: readonly { count: number }[]): number => groups.reduce((n, { count }) => n + count, 0);
  const [inserts, updates, deletes] = Object.keys(SIGN).map((action) =>
    sum(changes.filter((group) => group.action === action)),
  );
  const sent = plural(sum(effects.filter(({ kind }) => kind !== 'derived')), 'effect');
  return mode === 'preview'
    ? `Plan: ${inserts} to insert, ${updates} to update, ${deletes} to delete, ${sent} to send.`
    : `Done: ${inserts} inserted, ${updates} updated, ${deletes} deleted, ${sent} queued.`;
}

function printable(line: string): string {
  return line.replaceAll(
    UNPRINTABLE,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
