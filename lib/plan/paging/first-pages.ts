import type { Capture, ChangeSet, EffectSet } from '../capture.js';
import type { ChangeGroup, EffectGroup, Plan } from '../plan.js';
import type { Redactor } from '../redact/redactor.js';
import { FIRST_ITEMS, isPaged, type Phase, type Section } from './pages.js';

type AnyGroup = ChangeGroup | EffectGroup;

interface Cursor {
  readonly phase: Phase;
  readonly group: number;
  readonly offset: number;
}

export function pageLink(self: string, section: Section, { phase, group, offset }: Cursor): string {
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
  { type, kind, cause, irreversible, items }: EffectSet,
  redactor: Redactor,
  count: number,
  next: string | null,
): EffectGroup {
  return {
    type,
    kind,
    cause: cause && redactor.text(cause),
    irreversible,
    count,
    items: items.map((item) => redactor.effect(item)),
    next,
  };
}

/** The first pages share this many bytes of JSON, which leaves room for the rest of an answer of 32 KB. */
const FIRST_BYTES = 24_000;

/** A group whose first page is being filled. */
interface Draft<Group> {
  /** The size in bytes of each item that the page could hold. */
  readonly sizes: readonly number[];
  readonly withLength: (length: number) => Group;
  length: number;
}

/**
 * Each group with as many of its first items as fit in `bytes`. Only a group that has stored pages is cut to fit.
 * `self` is the plan's link. It is null for a plan that is not stored, whose groups have no next page.
 */
export function firstPages(
  capture: Capture,
  redactor: Redactor,
  phase: Phase,
  self: string | null,
  bytes = FIRST_BYTES,
): Pick<Plan, 'changes' | 'effects'> {
  const draft = <Set extends ChangeSet | EffectSet, Group extends AnyGroup>(
    section: Section,
    sets: readonly Set[],
    toGroup: (set: Set, redactor: Redactor, count: number, next: string | null) => Group,
  ): Draft<Group>[] =>
    sets.map((set, group) => {
      const count = set.items.length;
      const full = toGroup({ ...set, items: set.items.slice(0, FIRST_ITEMS) }, redactor, count, null);
      const items = itemsOf(full);
      if (!isPaged(set)) return { sizes: [], withLength: () => full, length: items.length };
      const nextAfter = (offset: number): string | null =>
        self && offset < count ? pageLink(self, section, { phase, group, offset }) : null;
      const sizes = items.map((item) => bytesOf(item) + ','.length);
      return { sizes, withLength: (length) => truncateGroup(full, length, nextAfter(length)), length: 0 };
    });
  const changes = draft('changes', capture.changes, changeGroup);
  const effects = draft('effects', capture.effects, effectGroup);
  fill([...changes, ...effects], bytes);
  return { changes: changes.map(finish), effects: effects.map(finish) };
}

export function itemsOf(group: AnyGroup): readonly unknown[] {
  return 'rows' in group ? group.rows : group.items;
}

/** A page with only its first `length` items. */
export function truncateGroup<Group extends AnyGroup>(
  group: Group,
  length: number,
  next: string | null,
): Group {
  return { ...group, ['rows' in group ? 'rows' : 'items']: itemsOf(group).slice(0, length), next };
}

/** The groups take an item each in turn, so that a wide one cannot crowd out the others. */
function fill(drafts: readonly Draft<unknown>[], bytes: number): void {
  let room = bytes - bytesOf(drafts.map(finish));
  for (let at = 0; at < FIRST_ITEMS; at++) {
    for (const draft of drafts) {
      const size = draft.sizes[at];
      if (size === undefined || draft.length < at || size > room) continue;
      room -= size;
      draft.length++;
    }
  }
}

function finish<Group>({ withLength, length }: Draft<Group>): Group {
  return withLength(length);
}

function bytesOf(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value));
}
