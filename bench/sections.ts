import type { BenchApp } from './app.js';
import {
  type Comparison,
  executeAgainstDirect,
  previewAgainstDryRun,
  writesBesidePreviews,
} from './comparisons.js';
import * as interfaces from './interfaces.js';
import { casesPerSecond, restoreAgainstRebuild } from './harness.js';
import { deliveriesPerSecond } from './outbox.js';
import { latencyBesideLargePlans } from './latency.js';
import { withAgainstWithout } from './overhead.js';
import { allocation, inLargerDatabase, tenTimesTheRows } from './scaling.js';
import type { Meter, Timing } from './timing.js';
import { audit, counter, underTrigger, updatedAt, withAgainstWithoutTrigger } from './triggers.js';
import { cascade, findThenInsert, loopByKey, oneStatement, saveEntities, smallHandler } from './workloads.js';

/** Rows that share a baseline and a way to read their ratio. */
export interface Section {
  readonly title: string;
  readonly columns: readonly [library: string, baseline: string];
  readonly ratio: (timing: Timing) => number;
  readonly withMean?: boolean;
  /** By the name that selects a row on the command line. */
  readonly rows: Readonly<Record<string, Comparison>>;
}

const timesFaster = ({ library, baseline }: Timing): number => baseline / library;
const timesTheCost = ({ library, baseline }: Timing): number => library / baseline;

const SHAPES = {
  statement: [oneStatement, 50_000],
  loop: [loopByKey, 3000],
  save: [saveEntities, 10_000],
  cascade: [cascade, 50_000],
  'find-insert': [findThenInsert, 2000],
  audit: [(rows: number) => underTrigger(audit, rows), 20_000],
  counter: [(rows: number) => underTrigger(counter, rows), 2000],
} as const;

function scaling(prefix: string, meter?: Meter): Section['rows'] {
  return Object.fromEntries(
    Object.entries(SHAPES).map(([name, [shape, rows]]) => [
      `${prefix}-${name}`,
      tenTimesTheRows(shape, rows, meter),
    ]),
  );
}

export const SECTIONS: readonly Section[] = [
  {
    title: 'Preview against run-and-roll-back. Higher is better.',
    columns: ['preview ms', 'dry run ms'],
    ratio: timesFaster,
    withMean: true,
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
    title:
      'Real writes to a row while 16 clients preview it, against while they dry-run it. Higher is better.',
    columns: ['preview ms', 'dry run ms'],
    ratio: timesFaster,
    rows: {
      'writes-same-process': writesBesidePreviews(smallHandler, 16, 'same process'),
      'writes-other-process': writesBesidePreviews(smallHandler, 16, 'other process'),
    },
  },
  {
    title:
      'The 99th percentile of a plain route beside four large previews, against beside four direct calls. Lower is better.',
    columns: ['preview ms', 'direct ms'],
    ratio: timesTheCost,
    rows: { 'latency-beside-large': latencyBesideLargePlans },
  },
  {
    title: 'Execute against the direct call. Lower is better.',
    columns: ['execute ms', 'direct ms'],
    ratio: timesTheCost,
    rows: {
      'execute-small': executeAgainstDirect(smallHandler),
      'execute-bulk': executeAgainstDirect(oneStatement(20_000)),
    },
  },
  {
    title: 'An update under a trigger, against the same without one. Lower is better.',
    columns: ['with ms', 'without ms'],
    ratio: timesTheCost,
    rows: {
      'trigger-small': withAgainstWithoutTrigger(audit, 1, 'preview'),
      'trigger-updated-at': withAgainstWithoutTrigger(updatedAt, 20_000, 'preview'),
      'trigger-audit': withAgainstWithoutTrigger(audit, 20_000, 'preview'),
      'trigger-execute-small': withAgainstWithoutTrigger(audit, 1, 'execute'),
      'trigger-execute-audit': withAgainstWithoutTrigger(audit, 20_000, 'execute'),
    },
  },
  {
    title: 'Requests without a plan, with the module against without it. Lower is better.',
    columns: ['with ms', 'without ms'],
    ratio: timesTheCost,
    rows: {
      'overhead-direct': withAgainstWithout('POST', '/work'),
      'overhead-plain': withAgainstWithout('GET', '/work/account'),
    },
  },
  {
    title: 'The time of a preview of ten times the rows. Lower is better.',
    columns: ['large ms', 'small ms'],
    ratio: timesTheCost,
    rows: scaling('time'),
  },
  {
    title: 'The memory of a preview of ten times the rows. Lower is better.',
    columns: ['large MB', 'small MB'],
    ratio: timesTheCost,
    rows: scaling('memory', allocation),
  },
  {
    title: 'A small preview in a larger database. Lower is better.',
    columns: ['larger ms', 'usual ms'],
    ratio: timesTheCost,
    rows: {
      'untouched-rows': inLargerDatabase(
        `INSERT INTO account (name, balance) SELECT 'other ' || n, 0 FROM generate_series(1, 9000) n`,
        `INSERT INTO item (batch, label, quantity) SELECT 0, 'other ' || n, 0 FROM generate_series(1, 9000) n`,
      ),
      'untouched-tables': inLargerDatabase(
        `DO $$ BEGIN FOR n IN 1..1000 LOOP EXECUTE format('CREATE TABLE other_%s (id int PRIMARY KEY)', n); END LOOP; END $$`,
      ),
    },
  },
  {
    title: 'Other interfaces, against the same work over plain HTTP. Lower is better.',
    columns: ['interface ms', 'HTTP ms'],
    ratio: timesTheCost,
    rows: Object.fromEntries(
      (['planner', 'client', 'mcp', 'review'] as const).flatMap((name) => [
        [`${name}-small`, interfaces[name](smallHandler)],
        [`${name}-large`, interfaces[name](oneStatement(20_000))],
      ]),
    ),
  },
  {
    title: 'A page of a plan of 100,000 rows against one of 1,000. Lower is better.',
    columns: ['large ms', 'small ms'],
    ratio: timesTheCost,
    rows: { paging: interfaces.paging },
  },
  {
    title: 'Start-up with the module against without it. Lower is better.',
    columns: ['with ms', 'without ms'],
    ratio: timesTheCost,
    rows: { 'start-up': interfaces.startUp },
  },
  {
    title: "The harness's restore against synchronize(true) and seeding. Higher is better.",
    columns: ['restore ms', 'rebuild ms'],
    ratio: timesFaster,
    rows: { 'harness-restore': restoreAgainstRebuild },
  },
];

/** Rows that have no baseline, as a number for each second. */
export const RATES: Readonly<Record<string, (app: BenchApp) => Promise<number>>> = {
  'harness-cases': casesPerSecond,
  'outbox-one-plan': (app) => deliveriesPerSecond(app, 1, 5000),
  'outbox-ten-plans': (app) => deliveriesPerSecond(app, 10, 1000),
};
