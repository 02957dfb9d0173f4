import type { EffectCall, EffectItem, EffectSet } from '../plan/capture.js';
import { canonicalJson, jsonText, type Json } from '../plan/json.js';
import { limitExceeded, type Budget } from '../plan/limits.js';
import { entryOf } from '../plan/multimap.js';
import { isDeeper, isDeeperText, MAX_ENCODED_DEPTH } from '../plan/nesting.js';

/** A call as it was made. A delivery by this process goes to this very instance, in the request's async context. */
export interface LiveCall extends EffectCall {
  readonly instance: object;
  readonly resume: (work: () => Promise<boolean>) => Promise<boolean>;
}

/** The levels that a description may add around a body that is at the limit, as in `{ body }`. */
const WRAPPING = 8;

export function itemOf(args: Json, description: Json | undefined): EffectItem {
  return description === undefined
    ? { compared: jsonText(args), shown: false }
    : { compared: canonicalJson(description), shown: true };
}

/** The effects of one run, grouped for the plan and in order for the outbox. */
export class EffectLog {
  readonly calls: LiveCall[] = [];
  readonly #sets = new Map<string, EffectSet & { irreversible: boolean; items: EffectItem[] }>();

  constructor(private readonly budget: Budget) {}

  get sets(): EffectSet[] {
    return [...this.#sets.values()];
  }

  /** How many there are, apart from the derived ones, which call nothing. */
  get count(): number {
    return this.sets.reduce((sum, { kind, items }) => sum + (kind === 'derived' ? 0 : items.length), 0);
  }

  derive(type: string, detail: Json, cause: string | null): void {
    this.add({ type, kind: 'derived', cause, irreversible: false }, itemOf(null, detail));
  }

  defer(call: LiveCall, irreversible: boolean, item: EffectItem): void {
    if (isDeeper(call.args, MAX_ENCODED_DEPTH)) throw limitExceeded(this.budget.limits, 'depth');
    this.budget.spend('bytes', JSON.stringify(call.args).length);
    this.add({ type: call.type, kind: 'deferred', cause: null, irreversible }, item);
    this.calls.push(call);
  }

  /** Lists a write that an adapter has held back. Only its type is shown, and only the count is compared. */
  noteWithheld(type: string, { unchecked = false, irreversible = false } = {}): void {
    const kind = { type, kind: 'deferred', cause: null, irreversible, withheld: true } as const;
    this.add({ ...kind, ...(unchecked && { unchecked }) }, itemOf(null, undefined));
  }

  /** Lists a `NOTIFY`, which the database itself sends on commit. Its payload may hold any column, and is not shown. */
  noteNotification(channel: string | null): void {
    this.add(
      { type: 'pg_notify', kind: 'deferred', cause: null, irreversible: true, withheld: true },
      itemOf(null, { channel }),
    );
  }

  add(kind: Omit<EffectSet, 'items'>, item: EffectItem): void {
    const { limits } = this.budget;
    if (isDeeperText(item.compared, item.shown ? limits.depth + WRAPPING : MAX_ENCODED_DEPTH))
      throw limitExceeded(limits, 'depth');
    this.budget.spend('effects', 1);
    this.budget.spend('bytes', item.compared.length);
    const key = JSON.stringify([kind.kind, kind.type, kind.cause, kind.unchecked]);
    const set = entryOf(this.#sets, key, () => ({ ...kind, items: [] }));
    set.irreversible ||= kind.irreversible;
    set.items.push(item);
  }
}
