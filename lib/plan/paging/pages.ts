import type { Capture, ChangeSet, EffectSet } from '../capture.js';
import type { Steps } from '../pacing.js';
import type { ChangeGroup, EffectGroup } from '../plan.js';
import { maskedValues, StandIns } from '../unknowns/stand-ins.js';
import { pack, unpack, type Packed } from './packing.js';

/** How many items of a group a plan itself holds, and how many a page does. */
export const FIRST_ITEMS = 20;
export const PAGE_ITEMS = 500;

/** A group with few items is paged too once its JSON is longer than this, so that an answer can leave some out. */
const PAGED_FROM_LENGTH = 2000;

export type Phase = 'planned' | 'executed';

export type Section = 'changes' | 'effects';

type Labels = Capture['standIns'];

/** Part of one long group, with all that is needed to show it. */
export interface StoredPage {
  readonly set: Packed;
  readonly count: number;
  readonly standIns: Labels;
  readonly phase?: Phase;
}

/** A page once its hidden values have been erased. */
export interface RedactedPage {
  readonly group: ChangeGroup | EffectGroup;
}

export function pageName(phase: Phase, section: Section, group: number, offset: number): string {
  return [phase, section, group, Math.floor(offset / PAGE_ITEMS)].join('.');
}

export function isPaged({ items }: ChangeSet | EffectSet): boolean {
  return items.length > FIRST_ITEMS || JSON.stringify(items).length > PAGED_FROM_LENGTH;
}

/** A capture without the items of its long groups, which are stored as pages. */
export function withoutPages(capture: Capture): Capture {
  const strip = <Set extends ChangeSet | EffectSet>(set: Set): Set =>
    isPaged(set) ? { ...set, items: [] } : set;
  return { ...capture, changes: capture.changes.map(strip), effects: capture.effects.map(strip) };
}

/** Whether a capture has come from `withoutPages`, and lacks anything. No group is empty otherwise. */
export function hasPages({ changes, effects }: Capture): boolean {
  return [...changes, ...effects].some(({ items }) => items.length === 0);
}

/** The items of long groups as pages, so that reading one page never costs more than that page. Each is made on demand. */
export function* pagesOf(capture: Capture, phase: Phase): Generator<[name: string, page: StoredPage]> {
  let hasStandIns: boolean | undefined;
  for (const section of ['changes', 'effects'] as const) {
    for (const [group, set] of capture[section].entries()) {
      const count = isPaged(set) ? set.items.length : 0;
      for (let offset = 0; offset < count; offset += PAGE_ITEMS) {
        const items = set.items.slice(offset, offset + PAGE_ITEMS);
        hasStandIns ??= Object.keys(capture.standIns).length > 0;
        const standIns = maskedValues({
          ...capture,
          standIns: hasStandIns ? standInsIn(items, capture.standIns) : {},
        });
        const page = { set: pack({ ...set, items } as typeof set), count, standIns, phase };
        yield [pageName(phase, section, group, offset), page];
      }
    }
  }
}

/** The inverse of `withoutPages`, for a planned capture. */
export function* reassemble(rest: Capture, pageOf: (name: string) => StoredPage | undefined): Steps<Capture> {
  function* fill<Set extends ChangeSet | EffectSet>(section: Section, sets: readonly Set[]): Steps<Set[]> {
    const filled: Set[] = [];
    for (const [group, set] of sets.entries()) {
      const items: unknown[] = [...set.items];
      for (let count = items.length === 0 ? Infinity : 0; items.length < count; yield) {
        const page = pageOf(pageName('planned', section, group, items.length));
        count = page?.count ?? 0;
        if (page) items.push(...unpack(page.set).items);
      }
      filled.push({ ...set, items });
    }
    return filled;
  }
  return {
    ...rest,
    changes: yield* fill('changes', rest.changes),
    effects: yield* fill('effects', rest.effects),
  };
}

/** The stand-ins that occur in these items, which are all that their page needs. */
function standInsIn(items: (ChangeSet | EffectSet)['items'], standIns: Labels): Labels {
  const texts = items.flatMap((item) => ('compared' in item ? item.compared : (item.after ?? [])));
  const finder = new StandIns(standIns);
  const found: Record<string, string> = {};
  for (const text of texts) for (const [token, label] of finder.within(text ?? '')) found[token] = label;
  return found;
}
