import type { Execution, Plan } from '../plan/plan.js';
import { renderPlan } from '../plan/render/render.js';
import { partsOf, type ToolPage } from './page.js';
import type { ToolProblem } from './tool.js';

/** The most bytes in a tool's text, whatever is in the plan, and in one line of it. */
const TEXT_LIMIT = 4000;
const LINE_LIMIT = 400;
const CUT_NOTICE = '... cut short. The structured content has the rest.';

/** What an agent must not miss comes first, because the end may be cut. */
export function planText(plan: Plan): string {
  const irreversible = plan.effects
    .filter((group) => group.irreversible)
    .map(({ type, count }) => `${type} x ${count}`);
  const warning = irreversible.length > 0 ? [`Irreversible: ${irreversible.join(', ')}`] : [];
  const validation = plan.validation.toSorted(
    (a, b) => Number(b.blocks_execution) - Number(a.blocks_execution),
  );
  return renderWithinLimit({ ...plan, validation }, [nextStep(plan), ...warning]);
}

export function executionText(execution: Execution): string {
  const { status, body } = execution.result;
  return renderWithinLimit(execution, [`Result ${status}: ${JSON.stringify(body)}`]);
}

export function pageText(page: ToolPage): string {
  const { header, entries } = partsOf(page);
  const listsGroups = 'changes' in page || 'effects' in page;
  const lines = entries.map((entry) => (listsGroups ? groupLine(entry as ToolPage) : JSON.stringify(entry)));
  return joinWithinLimit([JSON.stringify(header), ...lines]);
}

export function problemText({ status, code, path, detail, repair, conflicts = [] }: ToolProblem): string {
  return joinWithinLimit([
    `Refused (${status}) ${code}${path ? ` at ${path}` : ''}: ${detail}`,
    ...(repair ? [repair] : []),
    ...conflicts.map(({ message }) => `- ${message}`),
  ]);
}

/** The group's entries come last, so that cutting the line short keeps its count and its cursor. */
function groupLine(group: ToolPage): string {
  const { header, entries } = partsOf(group);
  return `${JSON.stringify(header)} ${JSON.stringify(entries)}`;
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

/** Renders the `lead` lines and the plan. If that is too long, sample rows go first, and the totals stay. */
function renderWithinLimit(plan: Plan | Execution, lead: readonly string[]): string {
  const linesWith = (items: number): string[] =>
    [...lead, '', ...renderPlan(plan, { items }).split('\n')].map(toSafeLine);
  const fitting = [3, 1, 0].map(linesWith).find((lines) => Buffer.byteLength(lines.join('\n')) <= TEXT_LIMIT);
  if (fitting) return fitting.join('\n');
  const lines = linesWith(0);
  const totals = lines.pop()!;
  return joinWithinLimit(lines.toSpliced(lead.length, 0, totals));
}

function joinWithinLimit(lines: readonly string[]): string {
  let room = TEXT_LIMIT - CUT_NOTICE.length;
  const kept = lines.map(toSafeLine).filter((line) => (room -= Buffer.byteLength(line) + 1) >= 0);
  return [...kept, ...(kept.length < lines.length ? [CUT_NOTICE] : [])].join('\n');
}

/** Shortens a line, and blanks the characters with which a value could break it or reverse its direction. */
function toSafeLine(text: string): string {
  const line = text.slice(0, LINE_LIMIT + 1).replaceAll(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, ' ');
  const { read } = new TextEncoder().encodeInto(line, new Uint8Array(LINE_LIMIT));
  return read < text.length ? `${line.slice(0, read)}...` : line;
}
