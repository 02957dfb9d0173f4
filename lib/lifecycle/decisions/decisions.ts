import { isolationClassOf, type ResolvedIsolation } from '../../plan/isolation.js';
import { isRecord } from '../../plan/json.js';
import { FIRST_ITEMS } from '../../plan/paging/pages.js';
import type { Decision } from '../../plan/plan.js';
import { refusal, type Conflict, type PlanError } from '../../plan/problem.js';
import type { Database, StoredDecision } from '../../postgres/index.js';
import { ANONYMOUS } from '../anonymous.js';
import { newId } from '../ids.js';
import { firstRevisions } from '../revisions.js';
import type { Services } from '../services.js';

const LIFETIME = 3_600_000;
const LEASE = { usual: 30_000, longest: 300_000 };
const MOST_LOCKS = 32;
const LONGEST_LOCK_NAME = 200;
const COVERAGE =
  "Reads of this app's database and sources, in requests that carry this Decision-Id. Nothing else is checked.";

export const START_ANEW = 'Open a new decision, read again, and reason again from what you then see.';

/** Opens a decision from the body of `POST /decisions`. */
export async function openDecision(
  services: Services,
  caller: string,
  body: unknown,
  canReserve: (lock: string) => boolean | Promise<boolean>,
): Promise<Decision> {
  const { isolation, lease } = parseRequest(body);
  for (const lock of isolation.locks) {
    if ((await canReserve(lock)) === true) continue;
    throw refusal(
      'not_authorized',
      `This caller may not reserve ${JSON.stringify(lock)}.`,
      "Open the decision without reserve. The app allows reservations with canReserve: (request, lock) => ... in PlannableModule's options.",
    );
  }
  const id = newId('dec');
  const record = {
    caller,
    isolation,
    expiresAt: Date.now() + LIFETIME,
    leaseExpiresAt: isolation.locks.length > 0 ? Date.now() + lease : null,
  };
  if (!(await services.database.decisions.open(id, record))) {
    const repair = 'Try again when it has finished, or its lease has run out.';
    throw refusal('busy', 'Another decision has reserved one of those locks.', repair);
  }
  return presentDecision({ ...record, id, reads: [], sources: [], conflicts: undefined });
}

/** Finds a caller's decision. Without a caller, as on a public route, knowing the id is enough. */
export async function findDecision(
  { decisions }: Database,
  id: string,
  caller: string | undefined,
): Promise<StoredDecision> {
  const decision = /^dec_[\da-f]{32}$/.test(id) ? await decisions.find(id) : undefined;
  if (decision && (caller ?? decision.caller) === decision.caller) return decision;
  const repair =
    caller === ANONYMOUS
      ? "A public route's plan cannot be part of a decision. Send no Decision-Id."
      : 'Open one with POST /decisions, and send its decision_id.';
  throw refusal('decision_not_found', 'This caller has no such decision.', repair);
}

export async function findOpenDecision(
  database: Database,
  id: string,
  caller: string | undefined,
): Promise<StoredDecision> {
  const decision = await findDecision(database, id, caller);
  if (decision.conflicts) throw aborted(decision.conflicts);
  if (decision.expiresAt <= Date.now())
    throw aborted([{ resource: id, reason: 'too_old', message: 'The decision has expired.' }]);
  return decision;
}

/** Ends a decision for good, and returns the refusal that says so. */
export async function abortDecision(
  services: Services,
  { id, caller }: Pick<StoredDecision, 'id' | 'caller'>,
  found: readonly Conflict[],
): Promise<PlanError> {
  const conflicts = found.slice(0, FIRST_ITEMS);
  if (await services.database.decisions.abort(id, conflicts))
    services.events.emit('decision.aborted', { decisionId: id, caller, conflicts });
  return aborted(conflicts);
}

export async function closeDecision(services: Services, id: string, caller: string): Promise<Decision> {
  await abortDecision(services, await findDecision(services.database, id, caller), []);
  return presentDecision(await findDecision(services.database, id, caller));
}

export function presentDecision(decision: StoredDecision): Decision {
  const { id, isolation, conflicts, expiresAt, leaseExpiresAt, reads, sources } = decision;
  return {
    decision_id: id,
    status: conflicts ? 'aborted' : expiresAt <= Date.now() ? 'expired' : 'open',
    isolation: isolation.class,
    max_age: isolation.maxAge,
    reserved: conflicts ? [] : isolation.locks,
    lease_expires_at: leaseExpiresAt === null ? null : new Date(leaseExpiresAt).toISOString(),
    expires_at: new Date(expiresAt).toISOString(),
    read_count: reads.length + sources.length,
    read_revisions: firstRevisions(decision),
    conflicts: conflicts ?? [],
    covers: COVERAGE,
  };
}

function aborted(conflicts: readonly Conflict[]): PlanError {
  const detail = `The decision is aborted. ${conflicts[0]?.message ?? 'Its caller closed it.'}`;
  return refusal('decision_aborted', detail, START_ANEW, conflicts);
}

function parseRequest(body: unknown): { isolation: ResolvedIsolation; lease: number } {
  const given = isRecord(body) ? body : {};
  const [locks, lease] = [given.reserve ?? [], given.lease ?? LEASE.usual];
  const reserves = Array.isArray(locks) && locks.length > 0;
  const isolation = given.isolation ?? (reserves ? 'coordinated' : 'serializable');
  const name = isolationClassOf(isolation);
  const bounds = { ...given, ...(isRecord(isolation) && isolation) };
  const maxAge = bounds.maxAge ?? bounds.max_age;
  const invalid = (detail: string, repair: string): PlanError => refusal('invalid_decision', detail, repair);

  if (!name)
    throw invalid(
      'The isolation class is unknown.',
      "Use 'bounded-staleness', 'snapshot', 'serializable' or 'coordinated'.",
    );
  if (name === 'bounded-staleness' && !isDuration(maxAge, LIFETIME)) {
    throw invalid(
      `bounded-staleness needs a maxAge from 1 to ${LIFETIME} ms.`,
      'Send { "isolation": { "class": "bounded-staleness", "maxAge": 5000 } }.',
    );
  }
  if (!Array.isArray(locks) || locks.length > MOST_LOCKS || !locks.every(isLockName)) {
    throw invalid(
      `reserve must list at most ${MOST_LOCKS} lock names of 1 to ${LONGEST_LOCK_NAME} characters.`,
      'Send "reserve": ["team:7"].',
    );
  }
  if (reserves && name !== 'coordinated')
    throw invalid('Only a coordinated decision can reserve locks.', 'Send "isolation": "coordinated".');
  if (!isDuration(lease, LEASE.longest))
    throw invalid(`lease must be from 1 to ${LEASE.longest} ms.`, 'Leave it out for 30 seconds.');
  return {
    lease,
    isolation: {
      class: name,
      maxAge: name === 'bounded-staleness' ? (maxAge as number) : null,
      locks: [...new Set(locks)].toSorted(),
    },
  };
}

function isDuration(value: unknown, longest: number): value is number {
  return typeof value === 'number' && value >= 1 && value <= longest;
}

function isLockName(value: unknown): value is string {
  if (typeof value !== 'string') return false;
  return value.length > 0 && value.length <= LONGEST_LOCK_NAME && !value.includes('\0');
}
