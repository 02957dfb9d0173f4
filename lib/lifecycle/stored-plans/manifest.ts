import { isAtLeast } from '../../plan/isolation.js';
import { PAGE_ITEMS } from '../../plan/paging/pages.js';
import type { Attempt, IsolationClass, Revision } from '../../plan/plan.js';
import {
  withoutLiterals,
  type Database,
  type ExecutionInputs,
  type StoredPlan,
} from '../../postgres/index.js';
import { invalidCursor } from './listings.js';
import { planNotFound } from './status.js';

export interface ManifestRead {
  /** `database`, or the name of a `@Source`. */
  readonly source: string;
  /** With placeholders for all of its values. */
  readonly statement: string | null;
  readonly tables: readonly string[];
  /** `outcome` means that it is not read again by itself, and the writes that follow from it are compared. */
  readonly checked_by: 'digest' | 'version' | 'age' | 'outcome';
  readonly digest: string | null;
  readonly version: string | null;
  readonly revisions: readonly Revision[];
  readonly locks: boolean;
  /** On a replica, this is earlier by the replica's lag. */
  readonly read_at: string;
}

/** What a plan read, how execution checks it, and how that went. */
export interface Manifest {
  readonly plan_id: string;
  readonly decision_id: string | null;
  readonly isolation: IsolationClass;
  readonly max_age: number | null;
  readonly policy_version: string;
  readonly locks: readonly string[];
  readonly history: readonly Attempt[];
  readonly count: number;
  readonly reads: readonly ManifestRead[];
  readonly next: string | null;
}

/** The part of a manifest that comes from the execution inputs. Retention stores it when it erases those. */
export type ReadListing = Pick<Manifest, 'decision_id' | 'max_age' | 'locks' | 'reads'>;

export const LISTING_PAGE = 'manifest';

export async function manifestOf(
  { plans, outcomes, digest }: Database,
  { id, plan, outcome }: StoredPlan,
  cursor = '0',
): Promise<Manifest> {
  const inputs = await plans.inputs(id, { withPages: false });
  const listing = inputs
    ? listReads(inputs, digest)
    : ((await plans.page(id, LISTING_PAGE)) as ReadListing | undefined);
  if (!listing) throw planNotFound();
  const { reads } = listing;
  if (!/^\d{1,9}$/.test(cursor) || Number(cursor) > reads.length) throw invalidCursor();
  const end = Number(cursor) + PAGE_ITEMS;
  return {
    plan_id: id,
    isolation: plan.isolation,
    policy_version: plan.policy_version,
    history: [...(await outcomes.attempts(id)), ...(outcome?.status === 'executed' ? [outcome.attempt] : [])],
    count: reads.length,
    ...listing,
    reads: reads.slice(Number(cursor), end),
    next: end < reads.length ? `${plan.links!.self}/manifest?cursor=${end}` : null,
  };
}

export function listReads(
  { reads, sources, isolation, decisionId }: ExecutionInputs,
  keyed: (text: string) => string,
): ReadListing {
  const statements = new Map(
    [...new Set(reads.map(({ text }) => text))].map((text) => [text, withoutLiterals(text)]),
  );
  const unverified = isolation.maxAge === null ? 'outcome' : 'age';
  const verified = isAtLeast(isolation, 'serializable');
  return {
    decision_id: decisionId,
    max_age: isolation.maxAge,
    locks: isolation.locks,
    reads: [
      ...reads.map(({ text, tables, digest, revisions, locks, selection, at }): ManifestRead => ({
        source: 'database',
        statement: statements.get(text)!,
        tables,
        checked_by: digest !== null && (verified || selection) ? 'digest' : unverified,
        digest: digest && keyed(digest),
        version: null,
        revisions,
        locks,
        read_at: new Date(at).toISOString(),
      })),
      ...sources.map(({ name, version, at }): ManifestRead => ({
        source: name,
        statement: null,
        tables: [],
        checked_by: verified ? 'version' : unverified,
        digest: null,
        version,
        revisions: [],
        locks: false,
        read_at: new Date(at).toISOString(),
      })),
    ],
  };
}
