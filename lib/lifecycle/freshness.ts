import type { SourceRead } from '../plan/capture.js';
import { isAtLeast, type ResolvedIsolation } from '../plan/isolation.js';
import { Blocker, type IssueInput } from '../plan/issue.js';
import { PlanError, problem, type Conflict } from '../plan/problem.js';
import type { RecordedReads } from '../postgres/index.js';
import type { HeldRequest } from './operation.js';
import { dryRun, prepare } from './run-handler.js';
import type { Services } from './services.js';

/** An issue for each source that has too little, a version or a `maxAge`, for this isolation to be checked. */
export function weakSources(sources: readonly SourceRead[], isolation: ResolvedIsolation): IssueInput[] {
  const weak = sources.filter(
    ({ version, maxAge }) => version === null && (maxAge === null || isAtLeast(isolation, 'snapshot')),
  );
  return weak.map(({ name }) => ({
    code: 'source_too_weak',
    message: `The source ${name} has no version, so ${isolation.class} isolation cannot be kept.`,
    repair: `Give its @Source a version. Or give it a maxAge, and the operation isolation: { class: 'bounded-staleness', maxAge }.`,
  }));
}

/** Under `bounded-staleness`, a conflict for each read or source that has grown too old. */
export function agedInputs({ reads, sources }: RecordedReads, { maxAge }: ResolvedIsolation): Conflict[] {
  if (maxAge === null) return [];
  const inputs = [
    ...reads.map(({ tables, at }) => ({ resource: tables[0] ?? 'query', at, bound: maxAge })),
    ...sources.map(({ name, at, maxAge: own }) => ({
      resource: name,
      at,
      bound: Math.min(maxAge, own ?? Infinity),
    })),
  ];
  const aged = new Map(
    inputs.filter(({ at, bound }) => Date.now() - at > bound).map(({ resource, bound }) => [resource, bound]),
  );
  return [...aged].map(([resource, bound]) => ({
    resource,
    reason: 'too_old',
    message: `What was read from ${resource} is more than ${bound} ms old.`,
  }));
}

/**
 * Finds the sources that have a new version. They are read as in a preview, so nothing they write or send is real.
 * Throws `busy` if they fail, or take more than `limits.duration`.
 */
export async function changedSources(
  { app, database }: Services,
  held: HeldRequest,
  sources: readonly SourceRead[],
): Promise<Conflict[]> {
  const withVersions = sources.filter(({ version }) => version !== null);
  const versioned = [...new Map(withVersions.map((read) => [callOf(read), read])).values()];
  if (versioned.length === 0) return [];
  const readAgain = async (read: SourceRead): Promise<SourceRead> => {
    const version = await app.targets.currentVersion(read, held.injected).catch((cause: unknown) => {
      throw unreadable(`The source ${read.name} could not be read again.`, cause);
    });
    return { ...read, version };
  };
  const { result } = await database.preview(held.operation, 0, (transaction) => {
    const run = { app, held, transaction };
    return prepare(run)
      .then(() => dryRun(run, () => Promise.all(versioned.map(readAgain))))
      .catch((error: unknown) => {
        throw error instanceof Blocker ? unreadable('Its sources took too long to answer.', error) : error;
      })
      .finally(() => transaction.rollback());
  });
  return changedVersions(sources, result);
}

export function changedVersions(earlier: readonly SourceRead[], later: readonly SourceRead[]): Conflict[] {
  const versions = new Map(later.map((read) => [callOf(read), read.version]));
  const moved = earlier.filter(
    (read) =>
      read.version !== null && versions.has(callOf(read)) && versions.get(callOf(read)) !== read.version,
  );
  return [...new Set(moved.map(({ name }) => name))].map((name) => ({
    resource: name,
    reason: 'changed',
    message: `The source ${name} has a new version.`,
  }));
}

function unreadable(reason: string, cause: unknown): PlanError {
  return new PlanError(problem('busy', `${reason} Nothing was committed.`, 'Try again in a moment.'), {
    cause,
  });
}

function callOf({ target, args }: SourceRead): string {
  return JSON.stringify([target, args]);
}
