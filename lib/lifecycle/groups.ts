import type { Capture, ChangeSet, EffectSet } from '../plan/capture.js';
import type { ChangeGroup, EffectGroup, Plan } from '../plan/plan.js';
import type { Redactor } from '../plan/redactor.js';
import { FIRST_ITEMS, type Phase, type Section } from '../store/pages.js';

export interface Cursor {
  readonly phase: Phase;
  readonly group: number;
  readonly offset: number;
}

export function linkTo(self: string, section: Section, { phase, group, offset }: Cursor): string {
  return `${self}/${section}?cursor=${phase}.${group}.${offset}`;
}

export function parseCursor(text: string): Cursor | undefined {
  const [, phase, group, offset] = /(?:^|cursor=)(planned|executed)\.(\d{1,9})\.(\d{1,9})$/.exec(text) ?? [];
  return phase ? { phase: phase as Phase, group: Number(group), offset: Number(offset) } : undefined;
}

export function changeGroup(
  set: ChangeSet,
  redactor: Redactor,
  count: number,
  next: string | null,
): ChangeGroup {
  const { table, action, softDelete, cause, columns, items } = set;
  return {
    table: table.name,
    action,
    ...(softDelete && { soft_delete: true }),
    cause,
    count,
    columns: columns.map((at) => table.columns[at]!.name),
    rows: items.map((item) => redactor.row(set, item)),
    next,
  };
}

export function effectGroup(
  { items, ...kind }: EffectSet,
  redactor: Redactor,
  count: number,
  next: string | null,
): EffectGroup {
  return {
    ...kind,
    cause: kind.cause && redactor.text(kind.cause),
    count,
    items: items.map((item) => redactor.effect(item)),
    next,
  };
}

/** Each group with its first items. Without `self`, nothing is stored, so there is no next page. */
export function firstPages(
  capture: Capture,
  redactor: Redactor,
  phase: Phase,
  self: string | null,
): Pick<Plan, 'changes' | 'effects'> {
  const present = <Set extends ChangeSet | EffectSet, Group>(
    section: Section,
    sets: readonly Set[],
    toGroup: (set: Set, redactor: Redactor, count: number, next: string | null) => Group,
  ): Group[] =>
    sets.map((set, group) => {
      const count = set.items.length;
      const next =
        self !== null && count > FIRST_ITEMS
          ? linkTo(self, section, { phase, group, offset: FIRST_ITEMS })
          : null;
      return toGroup({ ...set, items: set.items.slice(0, FIRST_ITEMS) }, redactor, count, next);
    });
  return {
    changes: present('changes', capture.changes, changeGroup),
    effects: present('effects', capture.effects, effectGroup),
  };
}
