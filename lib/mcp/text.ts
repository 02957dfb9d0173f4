import type { Execution, Plan } from '../plan/plan.js';
import { renderPlan } from '../plan/render/render.js';
import { partsOf, type ToolPage } from './page.js';
import type { ToolRefusal } from './tool.js';

/** In bytes. No text is longer, whatever is in the plan. */
const TEXT_LIMIT = 4000;
const LINE_LIMIT = 400;
const CUT = '... cut short. The structured content has the rest.';

/** What an agent must not miss comes first, because the end may be cut. */
export function planText(plan: Plan): string {
  const irreversible = plan.effects.filter((group) => group.irreversible);
  const validation = plan.validation.toSorted(
    (a, b) => Number(b.blocks_execution) - Number(a.blocks_execution),
  );
  return rendered({ ...plan, validation }, [
    nextStep(plan),
    ...(irreversible.length > 0
      ? [`Irreversible: ${irreversible.map(({ type, count }) => `${type} x ${count}`).join(', ')}`]
      : []),
  ]);
}

export function executionText(execution: Execution): string {
  const { status, body } = execution.result;
  return rendered(execution, [`Result ${status}: ${JSON.stringify(body)}`]);
}

export function pageText(page: ToolPage): string {
  const { about, entries } = partsOf(page);
  // A group's own entries come last in its line, where they do not push out its count and its cursor.
  const lines = entries.map((entry) =>
    'changes' in page || 'effects' in page ? groupLine(entry as ToolPage) : JSON.stringify(entry),
  );
  return bounded([JSON.stringify(about), ...lines]);
}

export function problemText({
  status,
  code,
  path,
  detail,
  repair,
  conflicts = [],
}: ToolRefusal['problem']): string {
  return bounded([
    `Refused (${status}) ${code}${path ? ` at ${path}` : ''}: ${detail}`,
    ...(repair ? [repair] : []),
    ...conflicts.map(({ message }) => `- ${message}`),
  ]);
}

function groupLine(group: ToolPage): string {
  const { about, entries } = partsOf(group);
  return `${JSON.stringify(about)} ${JSON.stringify(entries)}`;
}

function nextStep({ status, links }: Plan): string {
  switch (status) {
    case 'ready':
      return 'Ready. Nothing has changed yet. If this is what was meant, call execute_plan with its plan_id.';
    case 'blocked':
      return 'Blocked. Nothing was changed. Repair the arguments from the code and path of each error, and plan again.';
    case 'awaiting_approval':
      return `Stop: another person must approve this plan, at ${links!.self}. When get_plan says it is ready, execute this same plan.`;
    case 'executed':
      return 'Already executed. execute_plan returns its result again.';
    case 'revoked':
      return 'Revoked or rejected. Do not plan it again without asking.';
    case 'stale':
    case 'expired':
    case 'failed':
      return `This plan can no longer be executed (${status}). Look at the data again before you make another.`;
  }
}

/** Sample rows are given up before anything else is. */
function rendered(plan: Plan | Execution, lead: readonly string[]): string {
  const linesWith = (items: number): string[] =>
    [...lead, '', ...renderPlan(plan, { items }).split('\n')].map(clip);
  const fitting = [3, 1, 0].map(linesWith).find((lines) => Buffer.byteLength(lines.join('\n')) <= TEXT_LIMIT);
  if (fitting) return fitting.join('\n');
  const lines = linesWith(0);
  const totals = lines.pop()!;
  return bounded(lines.toSpliced(lead.length, 0, totals));
}

function bounded(lines: readonly string[]): string {
  let room = TEXT_LIMIT - CUT.length;
  const kept = lines.map(clip).filter((line) => (room -= Buffer.byteLength(line) + 1) >= 0);
  return [...kept, ...(kept.length < lines.length ? [CUT] : [])].join('\n');
}

/** One line, which no value in it can break or turn round. */
function clip(text: string): string {
  const line = text.slice(0, LINE_LIMIT + 1).replaceAll(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, ' ');
  const { read } = new TextEncoder().encodeInto(line, new Uint8Array(LINE_LIMIT));
  return read < text.length ? `${line.slice(0, read)}...` : line;
}
