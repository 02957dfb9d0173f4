import 'reflect-metadata';
import { availableParallelism, cpus } from 'node:os';
import { createDatabase, hasServer } from '../test/support/database.js';
import { type BenchApp, startApp } from './app.js';
import { RATES, type Section, SECTIONS } from './sections.js';

function printRow(name: string, ...cells: string[]): void {
  console.log(name.padEnd(22) + cells.map((cell) => cell.padStart(13)).join(''));
}

async function runSection(
  app: BenchApp,
  { title, columns, ratio, withMean, rows }: Section,
  names: readonly string[],
): Promise<void> {
  const chosen = Object.entries(rows).filter(([name]) => names.includes(name));
  if (chosen.length === 0) return;
  console.log(`\n${title}`);
  printRow('', ...columns, 'ratio', 'samples');

  const ratios: number[] = [];
  for (const [name, comparison] of chosen) {
    if (comparison.concurrent && !hasServer) {
      printRow(name, 'skipped: it needs a server at DATABASE_URL');
      continue;
    }
    const timing = await comparison.measure(app);
    ratios.push(ratio(timing));
    printRow(
      name,
      timing.library.toFixed(1),
      timing.baseline.toFixed(1),
      `${ratio(timing).toFixed(2)}x`,
      `${timing.samples}`,
    );
  }
  if (withMean && ratios.length === Object.keys(rows).length) {
    const mean = ratios.reduce((product, value) => product * value) ** (1 / ratios.length);
    printRow('geometric mean', '', '', `${mean.toFixed(2)}x`);
  }
}

const known = [...SECTIONS.flatMap(({ rows }) => Object.keys(rows)), ...Object.keys(RATES)];
const names = process.argv.length > 2 ? process.argv.slice(2) : known;
const unknown = names.find((name) => !known.includes(name));
if (unknown !== undefined) {
  console.error(`There is no workload called "${unknown}". Use any of: ${known.join(', ')}.`);
  process.exit(2);
}

const database = await createDatabase();
process.once('SIGINT', () => void database.close().finally(() => process.exit(130)));
let app: BenchApp | undefined;
try {
  app = await startApp(database.options);
  console.log(
    `PostgreSQL ${app.serverVersion}${hasServer ? '' : ', embedded: set DATABASE_URL to measure a server'}`,
  );
  console.log(
    `Node ${process.versions.node}, ${availableParallelism()} cores, ${cpus()[0]?.model ?? 'unknown CPU'}`,
  );
  for (const section of SECTIONS) await runSection(app, section, names);
  console.log();
  for (const [name, measure] of Object.entries(RATES)) {
    if (names.includes(name)) printRow(name, `${(await measure(app)).toFixed(0)}/s`);
  }
} finally {
  await app?.close();
  await database.close();
}
