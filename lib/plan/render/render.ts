import { saysMore, type Issue } from '../issue.js';
import { isFields, markerOf } from '../markers.js';
import type { ChangedRow, ChangeGroup, EffectGroup, Execution, Plan, Value, Values } from '../plan.js';
import { shortenText } from '../shorten.js';
import { FORMATS, type Entry, type Format, type Quote } from './formats.js';
import { plural } from './summary.js';

export interface RenderOptions {
  /** How many rows or items to print for each group. Default 5. */
  readonly items?: number;
  /** `'text'`, the default, is for a terminal. `'markdown'` is for chat and pull requests. */
  readonly format?: 'text' | 'markdown';
}

const MAX_DETAILS = 1000;

const SIGN = { insert: '+', update: '~', delete: '-' };

/** A plan or an execution for people, in the manner of `terraform plan`. Its values stay text in either format. */
export function renderPlan(plan: Plan | Execution, options: RenderOptions = {}): string {
  const { items = 5, format = 'text' } = options;
  if (!Object.hasOwn(FORMATS, format))
    throw new TypeError(`renderPlan has no format ${JSON.stringify(format)}. Use 'text' or 'markdown'.`);
  const { quote, entry } = FORMATS[format];
  const sections = [
    ...(plan.mode === 'preview' ? cautions(plan, quote) : []),
    ...plan.changes.map((group) => [changeEntry(group, items, quote)]),
    ...plan.effects.map((group) => [effectEntry(group, items, quote)]),
  ];
  const body = sections.map((entries) => entries.flatMap(entry));
  return [heading(plan, FORMATS[format]), ...body, [totals(plan)]]
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join('\n'))
    .join('\n\n');
}

function heading(plan: Plan | Execution, { quote, title }: Format): string[] {
  if (plan.mode === 'execute')
    return [title(`Executed ${quote(plan.plan_id)}${plan.replayed ? ' (replayed)' : ''}`)];
  const identity =
    plan.plan_id === null ? [] : [`${quote(plan.plan_id)}, expires ${quote(`${plan.expires_at}`)}`];
  return [title(`${quote(plan.operation)} (${plan.status}): ${quote(plan.summary)}`), ...identity];
}

function cautions({ approval, validation, assumptions }: Plan, quote: Quote): Entry[][] {
  const { required, reasons, approved_by, approved_at } = approval;
  const by = approved_by === undefined ? '' : ` by ${quote(approved_by)}`;
  const verdict = approved_at === undefined ? 'needs approval' : `approved${by} at ${quote(approved_at)}`;
  return [
    required ? [{ sign: '!', text: verdict, details: reasons }] : [],
    validation.map((issue, at) => issueEntry(issue, validation[at - 1], quote)),
    assumptions.map(({ dependency, message }) => ({
      sign: '?',
      text: `assumes ${quote(dependency)}: ${quote(message)}`,
    })),
  ];
}

/** The issues of one refusal share their `details`, so only the first prints them. */
function issueEntry(issue: Issue, previous: Issue | undefined, quote: Quote): Entry {
  const { severity, code, path, message, repair, details } = issue;
  const text = `${severity} ${quote(code)}${path ? ` at ${quote(path)}` : ''}: ${quote(message)}`;
  const body = saysMore(details) && JSON.stringify(details);
  const isNew = body && body !== JSON.stringify(previous?.details);
  const lines = [repair, isNew && `details: ${shortenText(body, MAX_DETAILS)}`];
  return { sign: '!', text, details: lines.filter((line): line is string => Boolean(line)) };
}

function changeEntry(group: ChangeGroup, limit: number, quote: Quote): Entry {
  const { table, action, soft_delete, cause, count, rows } = group;
  const how = cause.type === 'trigger' ? `the trigger ${quote(cause.name)} on` : 'cascade from';
  const why = cause.type === 'direct' ? '' : `, by ${how} ${quote(cause.from)}`;
  const text = `${quote(table)}: ${soft_delete ? 'soft-delete' : action} ${plural(count, 'row')}${why}`;
  const details = rows.slice(0, limit).map((row) => `${SIGN[action]} ${rowText(row)}`);
  return { sign: SIGN[action], text, details, omitted: count - details.length };
}

function effectEntry(group: EffectGroup, limit: number, quote: Quote): Entry {
  const { type, kind, cause, irreversible, count, items } = group;
  const traits = [kind, irreversible && 'irreversible', cause && `cause: ${quote(cause)}`].filter(Boolean);
  const text = `${quote(type)} x ${count} (${traits.join(', ')})`;
  const details = items.slice(0, limit).map((item) => (isFields(item) ? fields(item) : valueText(item)));
  return { sign: '>', text, details, omitted: count - details.length };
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

function valueText(value: Value | undefined): string {
  if (markerOf(value) === '$hidden') return '(hidden)';
  if (markerOf(value) === '$unknown') return '(known after execute)';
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
