import type { Capture, ChangeSet, EffectSet } from '../capture.js';
import type { ChangeGroup, EffectGroup } from '../plan.js';
import { maskedValues } from '../unknowns/stand-ins.js';
import { bare, tokenize } from '../unknowns/tokens.js';
import { pack, unpack, type Packed } from './packing.js';

/** How many items of a group a plan itself holds, and how many a page does. */
export const FIRST_ITEMS = 20;
export const PAGE_ITEMS = 500;

/** A few items are paged too from this much JSON, so that an answer can leave some of them out. */
const WIDE = 2000;

export type Phase = 'planned' | 'executed';

export type Section = 'changes' | 'effects';

/** Part of one long group, with all that is needed to show it. */
export interface StoredPage {
  readonly set: Packed;
  readonly count: number;
  readonly standIns: Capture['standIns'];
}

/** A page once its hidden values have been erased. */
export interface RedactedPage {
  readonly group: ChangeGroup | EffectGroup;
}

export function pageName(phase: Phase, section: Section, group: number, offset: number): string {
  return [phase, section, group, Math.floor(offset / PAGE_ITEMS)].join('.');
}

export function isPaged({ items }: ChangeSet | EffectSet): boolean {
  return items.length > FIRST_ITEMS || JSON.stringify(items).length > WIDE;
}

/** Moves the items of long groups into pages, so that reading one page never costs more than that page. */
export function paginate(capture: Capture, phase: Phase): { rest: Capture; pages: Map<string, StoredPage> } {
  const pages = new Map<string, StoredPage>();
  const hasStandIns = Object.keys(capture.standIns).length > 0;

  const strip = <Set extends ChangeSet | EffectSet>(section: Section, sets: readonly Set[]): Set[] =>
    sets.map((set, group) => {
      const count = set.items.length;
      if (!isPaged(set)) return set;
      for (let offset = 0; offset < count; offset += PAGE_ITEMS) {
        const items = set.items.slice(offset, offset + PAGE_ITEMS);
        const standIns = maskedValues({
          ...capture,
          standIns: hasStandIns ? standInsIn(items, capture.standIns) : {},
        });
        pages.set(pageName(phase, section, group, offset), {
          set: pack({ ...set, items } as Set),
          count,
          standIns,
        });
      }
      return { ...set, items: [] };
    });

  return {
    rest: {
      ...capture,
      changes: strip('changes', capture.changes),
      effects: strip('effects', capture.effects),
    },
    pages,
  };
}

/** The inverse of `paginate`, for a planned capture. */
export function reassemble(rest: Capture, pages: ReadonlyMap<string, StoredPage>): Capture {
  const fill = <Set extends ChangeSet | EffectSet>(section: Section, sets: readonly Set[]): Set[] =>
    sets.map((set, group) => {
      const items: unknown[] = [...set.items];
      const count = pages.get(pageName('planned', section, group, 0))?.count ?? 0;
      while (items.length < count)
        items.push(...unpack(pages.get(pageName('planned', section, group, items.length))!.set).items);
      return { ...set, items };
    });
  return { ...rest, changes: fill('changes', rest.changes), effects: fill('effects', rest.effects) };
}

function standInsIn(
  items: (ChangeSet | EffectSet)['items'],
  standIns: Capture['standIns'],
): Capture['standIns'] {
  const texts = items.flatMap((item) => ('compared' in item ? item.compared : (item.after ?? [])));
  const tokens = tokenize(texts.join(' '))
    .map(bare)
    .filter((token) => Object.hasOwn(standIns, token));
  return Object.fromEntries(tokens.map((token) => [token, standIns[token]!]));
}
