import type { Capture, ChangeSet, EffectSet } from '../capture.js';
import type { ChangeGroup, EffectGroup } from '../plan.js';
import { maskedValues } from '../unknowns/stand-ins.js';
import { tokenize, unpadToken } from '../unknowns/tokens.js';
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
        const used = hasStandIns ? standInsIn(items, capture.standIns) : {};
        const standIns = maskedValues({ ...capture, standIns: used });
        const page = { set: pack({ ...set, items } as Set), count, standIns };
        pages.set(pageName(phase, section, group, offset), page);
      }
      return { ...set, items: [] };
    });

  const changes = strip('changes', capture.changes);
  const effects = strip('effects', capture.effects);
  return { rest: { ...capture, changes, effects }, pages };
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

/** The stand-ins that occur in these items, which are all that their page needs. */
function standInsIn(items: (ChangeSet | EffectSet)['items'], standIns: Labels): Labels {
  const texts = items.flatMap((item) => ('compared' in item ? item.compared : (item.after ?? [])));
  const tokens = tokenize(texts.join(' '))
    .map(unpadToken)
    .filter((token) => Object.hasOwn(standIns, token));
  return Object.fromEntries(tokens.map((token) => [token, standIns[token]!]));
}
