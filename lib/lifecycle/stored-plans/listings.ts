import { changeGroup, effectGroup, pageLink, parseCursor } from '../../plan/paging/first-pages.js';
import { unpack } from '../../plan/paging/packing.js';
import {
  PAGE_ITEMS,
  pageName,
  type RedactedPage,
  type Section,
  type StoredPage,
} from '../../plan/paging/pages.js';
import type { ChangeGroup, EffectGroup } from '../../plan/plan.js';
import { refusal, type PlanError } from '../../plan/problem.js';
import { Redactor } from '../../plan/redact/redactor.js';
import { hidesCredential } from '../../plan/redact/values.js';
import type { Row } from '../../plan/table.js';
import type { Database, DeliveryState, StoredPlan } from '../../postgres/index.js';
import { ANONYMOUS } from '../anonymous.js';

/** Deferred effects of an executed plan also say how delivery stands: in all, and for each listed item. */
export interface DeliveredGroup extends EffectGroup {
  readonly delivery?: Readonly<Record<DeliveryState, number>>;
  readonly states?: readonly DeliveryState[];
}

/** Once a plan is executed, its lists hold the real values in place of the unknowns. */
export function listChanges({ plan, outcome }: StoredPlan): { changes: readonly ChangeGroup[]; next: null } {
  return { changes: (outcome?.status === 'executed' ? outcome.execution : plan).changes, next: null };
}

export function pageOfChanges(database: Database, stored: StoredPlan, cursor: string): Promise<ChangeGroup> {
  return loadPage(database, stored, 'changes', cursor) as Promise<ChangeGroup>;
}

export async function listEffects(
  { outbox }: Database,
  { id, plan, outcome }: StoredPlan,
): Promise<{ effects: readonly DeliveredGroup[]; next: null }> {
  if (outcome?.status !== 'executed') return { effects: plan.effects, next: null };
  const states = await outbox.states(id);
  return { effects: outcome.execution.effects.map((group) => withDelivery(group, states, 0)), next: null };
}

export async function pageOfEffects(
  database: Database,
  stored: StoredPlan,
  cursor: string,
): Promise<DeliveredGroup> {
  const group = (await loadPage(database, stored, 'effects', cursor)) as EffectGroup;
  const { phase, offset } = parseCursor(cursor)!;
  return phase === 'executed' ? withDelivery(group, await database.outbox.states(stored.id), offset) : group;
}

export function invalidCursor(): PlanError {
  const repair = 'Follow a next link exactly as it was given.';
  return refusal('invalid_cursor', 'The cursor belongs to no page of this plan.', repair);
}

export function redactPage(page: StoredPage, digest: Database['digest']): RedactedPage {
  const set = unpack(page.set);
  const redactor = new Redactor(page.standIns, digest, page.phase);
  if ('table' in set) return { group: changeGroup(set, redactor, page.count, null) };
  return { group: effectGroup(set, redactor, page.count, null) };
}

/** Whether a page of changes has only values that its operation shows. */
export function hidesNothing(page: StoredPage): boolean {
  const set = unpack(page.set);
  if (!('table' in set)) return false;
  const { table, items } = set;
  const isShown = (row: Row | null): boolean =>
    !row ||
    table.columns.every(
      ({ shown, holdsTokens }, at) =>
        shown && !holdsTokens && !hidesCredential(table, row, at, (text) => text),
    );
  return items.every(({ before, after }) => isShown(before) && isShown(after));
}

async function loadPage(
  { plans, digest }: Database,
  { id, plan, caller }: StoredPlan,
  section: Section,
  text: string,
): Promise<ChangeGroup | EffectGroup> {
  const cursor = parseCursor(text);
  // A public route's plan keeps its unknowns once it is executed.
  if (!cursor || (caller === ANONYMOUS && cursor.phase === 'executed')) throw invalidCursor();
  const name = pageName(cursor.phase, section, cursor.group, cursor.offset);
  const page = (await plans.page(id, name)) as StoredPage | RedactedPage | undefined;
  const group = page && ('group' in page ? page : redactPage(page, digest)).group;
  if (!group || cursor.offset >= group.count) throw invalidCursor();
  const skipped = cursor.offset % PAGE_ITEMS;
  const offset = cursor.offset - skipped + PAGE_ITEMS;
  const next = offset < group.count ? pageLink(plan.links!.self, section, { ...cursor, offset }) : null;
  return 'rows' in group
    ? { ...group, rows: group.rows.slice(skipped), next }
    : { ...group, items: group.items.slice(skipped), next };
}

function withDelivery(
  group: EffectGroup,
  byType: ReadonlyMap<string, readonly DeliveryState[]>,
  offset: number,
): DeliveredGroup {
  const states = group.kind === 'deferred' ? byType.get(group.type) : undefined;
  if (!states) return group;
  const delivery = { pending: 0, delivered: 0, skipped: 0, dead: 0 };
  for (const state of states) delivery[state]++;
  return { ...group, delivery, states: states.slice(offset, offset + group.items.length) };
}
