import type { IsolationClass, Revision } from '../plan/plan.js';
import { withoutLiterals } from '../postgres/syntax/statement.js';
import { PAGE_ITEMS } from '../store/pages.js';
import type { StoredPlan } from '../store/plans.js';
import { invalidCursor } from './paging.js';
import type { Services } from './services.js';

export interface ManifestRead {
  readonly source: 'database';
  /** With placeholders for all of its values. */
  readonly statement: string;
  readonly tables: readonly string[];
  /** `outcome` means that it cannot be run again by itself, and the writes that follow from it are compared. */
  readonly checked_by: 'digest' | 'outcome';
  readonly digest: string | null;
  readonly revisions: readonly Revision[];
  readonly locks: boolean;
  readonly read_at: string;
}

/** What a plan read, and how execution checks it. */
export interface Manifest {
  readonly plan_id: string;
  readonly isolation: IsolationClass;
  readonly policy_version: string;
  readonly count: number;
  readonly reads: readonly ManifestRead[];
  readonly next: string | null;
}

export async function manifestOf(
  { plans, keyring }: Services,
  { id, plan }: StoredPlan,
  cursor = '0',
): Promise<Manifest> {
  if (!/^\d{1,9}$/.test(cursor)) throw invalidCursor();
  const { reads = [] } = (await plans.script(id, { withPages: false })) ?? {};
  const end = Number(cursor) + PAGE_ITEMS;
  return {
    plan_id: id,
    isolation: plan.isolation,
    policy_version: plan.policy_version,
    count: reads.length,
    reads: reads.slice(Number(cursor), end).map(({ text, tables, digest, revisions, locks, at }) => ({
      source: 'database',
      statement: withoutLiterals(text),
      tables,
      checked_by: digest === null ? 'outcome' : 'digest',
      digest: digest && keyring.digest(digest),
      revisions,
      locks,
      read_at: new Date(at).toISOString(),
    })),
    next: end < reads.length ? `${plan.links!.manifest}?cursor=${end}` : null,
  };
}
