import type { Plan } from './plan.js';
import { plural } from './render/summary.js';

/** Whether a plan needs a second person's approval. Strings are the reasons, so an empty list means no. */
export type ApprovalRule = (plan: Plan) => boolean | readonly string[];

export function reasonsOf(rule: ApprovalRule, plan: Plan): readonly string[] {
  const verdict: unknown = rule(plan);
  if (typeof verdict === 'boolean') return verdict ? ['This operation needs approval.'] : [];
  if (Array.isArray(verdict)) return verdict.map(String);
  throw new TypeError(
    `The approval option of ${plan.operation} must return a boolean or a list of reasons, and not wait for anything.`,
  );
}

/** Ready-made rules: `approval: when.any(when.irreversible(), when.moreRowsThan(10))`. */
export const when = {
  irreversible: (): ApprovalRule => (plan) =>
    plan.effects
      .filter(({ irreversible }) => irreversible)
      .map(({ type, count }) => `${count} ${type} cannot be undone.`),

  /** Counts changed rows, cascades included. If tables are given, only their rows count. */
  moreRowsThan:
    (limit: number, ...tables: string[]): ApprovalRule =>
    (plan) => {
      const counted = plan.changes.filter(({ table }) => tables.length === 0 || tables.includes(table));
      const rows = counted.reduce((sum, { count }) => sum + count, 0);
      const noun = `${tables.join(' or ')} row`.trim();
      return rows > limit ? [`It changes ${plural(rows, noun)}, which is more than ${limit}.`] : [];
    },

  sends:
    (...types: string[]): ApprovalRule =>
    (plan) =>
      types
        .filter((type) => plan.effects.some((effect) => effect.type === type))
        .map((type) => `It has the effect ${type}.`),

  changes:
    (...tables: string[]): ApprovalRule =>
    (plan) =>
      tables
        .filter((table) => plan.changes.some((change) => change.table === table))
        .map((table) => `It changes ${table}.`),

  assumes: (): ApprovalRule => (plan) =>
    plan.assumptions.map(({ dependency }) => `It rests on an assumption about ${dependency}.`),

  any:
    (...rules: ApprovalRule[]): ApprovalRule =>
    (plan) =>
      rules.flatMap((rule) => reasonsOf(rule, plan)),

  all:
    (...rules: ApprovalRule[]): ApprovalRule =>
    (plan) => {
      const reasons = rules.map((rule) => reasonsOf(rule, plan));
      return reasons.every((list) => list.length > 0) ? reasons.flat() : [];
    },
} as const;
