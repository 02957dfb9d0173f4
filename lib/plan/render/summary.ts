import type { Plan } from '../plan.js';

export function formatCount(count: number): string {
  return count.toLocaleString('en-US');
}

export function plural(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** The summary of an operation that gives none of its own. It holds names and counts only. */
export function summarize({ changes, effects, validation }: Plan): string {
  const blocker = validation.find((issue) => issue.blocks_execution);
  if (blocker) return `Blocked: ${blocker.message}`;
  const parts = [
    ...changes.map(
      ({ action, soft_delete, count, table }) =>
        `${soft_delete ? 'soft-delete' : action}s ${plural(count, `${table} row`)}`,
    ),
    ...effects.filter(({ kind }) => kind !== 'derived').map(({ type, count }) => `sends ${count} ${type}`),
  ];
  return parts.join(', ').replace(/^./, (first) => first.toUpperCase()) || 'Changes nothing';
}
