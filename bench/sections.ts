import { type Comparison, executeAgainstDirect, previewAgainstDryRun } from './comparisons.js';
import { restoreAgainstRebuild } from './harness.js';
import type { Timing } from './timing.js';
import { cascade, loopByKey, oneStatement, saveEntities, smallHandler } from './workloads.js';

/** Rows that share a baseline and a way to read their ratio. */
export interface Section {
  readonly title: string;
  readonly ratio: (timing: Timing) => number;
  /** By the name that selects a row on the command line. */
  readonly rows: Readonly<Record<string, Comparison>>;
}

export const SECTIONS: readonly Section[] = [
  {
    title: 'Preview against run-and-roll-back. The ratio is baseline / library: higher is better.',
    ratio: ({ library, baseline }) => baseline / library,
    rows: {
      'preview-small': previewAgainstDryRun(smallHandler),
      'preview-contended': previewAgainstDryRun(smallHandler, 16),
      'preview-statement': previewAgainstDryRun(oneStatement(20_000)),
      'preview-loop': previewAgainstDryRun(loopByKey(1000)),
      'preview-save': previewAgainstDryRun(saveEntities(2000)),
      'preview-cascade': previewAgainstDryRun(cascade(20_000)),
    },
  },
  {
    title: 'Execute against the direct call. The ratio is library / baseline: lower is better.',
    ratio: ({ library, baseline }) => library / baseline,
    rows: {
      'execute-small': executeAgainstDirect(smallHandler),
      'execute-bulk': executeAgainstDirect(oneStatement(20_000)),
    },
  },
  {
    title:
      "The harness's restore against synchronize(true) and seeding. The ratio is baseline / library: higher is better.",
    ratio: ({ library, baseline }) => baseline / library,
    rows: { 'harness-restore': restoreAgainstRebuild },
  },
];
