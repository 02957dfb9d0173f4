import type { SourceRead } from '../plan/capture.js';
import { isAtLeast, type Terms } from '../plan/isolation.js';
import { Blocker, type IssueInput } from '../plan/issue.js';
import { PlanError, problem, type Conflict } from '../plan/problem.js';
import { beginPreview } from '../postgres/transaction.js';
import type { Inputs } from '../store/plans.js';
import type { Admission } from './operation.js';
import { Recording } from './recording.js';
import type { Services } from './services.js';
import { busy } from './verdict.js';

/** Sources that give these terms nothing to hold them to. */
export function weakSources(sources: readonly SourceRead[], terms: Terms): IssueInput[] {
  const weak = sources.filter(
    ({ version, maxAge }) => version === null && (maxAge === null || isAtLeast(terms, 'snapshot')),
  );
  return weak.map(({ name }) => ({
    code: 'source_too_weak',
    message: `The source ${name} has no version, so ${terms.class} isolation cannot be kept.`,
    repair: `Give its @Source a version. Or give it a maxAge, and the operation isolation: { class: 'bounded-staleness', maxAge }.`,
  }));
}

/** Under `bounded-staleness`, the inputs that have grown too old. */
export function agedInputs({ reads, sources }: Inputs, { maxAge }: Terms): Conflict[] {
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

/** Reads each versioned source again, as a preview would, so that nothing that a source writes or sends is done twice. */
export async function movedSources(
  services: Services,
  admission: Admission,
  sources: readonly SourceRead[],
): Promise<Conflict[]> {
  const versioned = [
    ...new Map(
      sources.filter(({ version }) => version !== null).map((read) => [callOf(read), read]),
    ).values(),
  ];
  if (versioned.length === 0) return [];
  const readAgain = async (read: SourceRead): Promise<SourceRead> => {
    const version = await services.targets.currentVersion(read, admission.request).catch((cause: unknown) => {
      const detail = `The source ${read.name} could not be read again. Nothing was committed.`;
      throw new PlanError(problem('busy', detail, 'Try again in a moment.'), { cause });
    });
    return { ...read, version };
  };
  const { result } = await services.database.use(async (connection) => {
    beginPreview(connection, services.limits);
    const recording = new Recording(services, connection, admission);
    return recording
      .prepare()
      .then(() => recording.dryRun(() => Promise.all(versioned.map(readAgain))))
      .catch((error: unknown) => {
        throw error instanceof Blocker ? busy('Its sources took too long to answer.') : error;
      })
      .finally(() => connection.rollback());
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

function callOf({ target, args }: SourceRead): string {
  return JSON.stringify([target, args]);
}
