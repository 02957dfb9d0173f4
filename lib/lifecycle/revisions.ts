import { FIRST_ITEMS } from '../plan/paging/pages.js';
import type { Revision } from '../plan/plan.js';
import type { RecordedReads } from '../postgres/index.js';

/** The revisions of the first few rows and sources that were read, for `read_revisions`. The manifest has the rest. */
export function firstRevisions({ reads, sources }: RecordedReads): Revision[] {
  const versions = sources.flatMap(({ name, version }) =>
    version === null ? [] : [{ resource: name, revision: version }],
  );
  const revisions = new Map<string, Revision>();
  for (const revision of [...versions, ...reads.flatMap((read) => read.revisions)]) {
    if (revisions.size === FIRST_ITEMS) break;
    const key = revision.resource.includes('/') ? revision.resource : revision.resource + revision.revision;
    if (!revisions.has(key)) revisions.set(key, revision);
  }
  return [...revisions.values()];
}
