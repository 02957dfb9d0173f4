import { randomBytes } from 'node:crypto';
import { tableViews } from '../adapters/typeorm/table-views.js';
import { namesCredential } from '../plan/column-names.js';
import { isRecord } from '../plan/json.js';
import type { ChangeGroup, EffectGroup, Plan } from '../plan/plan.js';
import { credentialsInText } from '../plan/redact/credential-shapes.js';
import { toValue, valueAt } from '../plan/redact/values.js';
import type { Row, TableView } from '../plan/table.js';
import type { DumpedTable } from '../postgres/index.js';
import type { TestCase } from './test-case.js';

/** Shorter values turn up by chance, so they count only if a marker put in their place turns up too. */
const TELLING_LENGTH = 12;

interface Hidden {
  readonly value: string;
  readonly source: string;
  /** A credential may appear nowhere. Any other hidden value may be what an effect's `describe` chose to show. */
  readonly secret: boolean;
  readonly place?: Readonly<{ table: DumpedTable; column: string }>;
}

/** Texts that the caller was given: those of effects, and all the others. */
type Told = Readonly<Record<'effects' | 'rest', string>>;

/** Looks for hidden values in a plan, its pages and the refusals so far. */
export async function findLeak(testCase: TestCase, plan: Plan | undefined): Promise<string | undefined> {
  const told = await everythingTold(testCase, plan);
  const cleared = new Set<string>();
  for (const hidden of await hiddenValues(testCase, plan)) {
    if (!reveals(told, hidden)) continue;
    const telling = hidden.secret && hidden.value.length >= TELLING_LENGTH;
    if (telling || (!cleared.has(hidden.source) && (await markerShows(testCase, hidden))))
      return `The hidden value ${JSON.stringify(hidden.value)}, from ${hidden.source}, was given to the caller.`;
    cleared.add(hidden.source);
  }
  return undefined;
}

function reveals({ effects, rest }: Told, { value, secret }: Pick<Hidden, 'value' | 'secret'>): boolean {
  return rest.includes(value) || (secret && effects.includes(value));
}

async function everythingTold({ client, refusals }: TestCase, plan: Plan | undefined): Promise<Told> {
  if (!plan) return { effects: '', rest: textsIn(refusals).join('\n') };
  const pagesOf = async (groups: readonly (ChangeGroup | EffectGroup)[]): Promise<unknown[]> => {
    const pages: unknown[] = [...groups];
    for (let { next } of groups) {
      while (next) ({ next } = pages[pages.push((await client.read(plan, next)).body) - 1] as ChangeGroup);
    }
    return pages;
  };
  const manifest = plan.links && (await client.read(plan, plan.links.manifest)).body;
  const rest = [
    { ...plan, effects: [] },
    await pagesOf(plan.changes),
    isRecord(manifest) && manifest.reads,
    refusals,
  ];
  return { effects: textsIn(await pagesOf(plan.effects)).join('\n'), rest: textsIn(rest).join('\n') };
}

/** Credentials anywhere in the database or the request, and the hidden cells of the tables that the plan changes. */
async function hiddenValues(testCase: TestCase, plan: Plan | undefined): Promise<Hidden[]> {
  const { app, arranged, viewOf, options } = testCase;
  const { inputs } = await testCase.preview();
  const widest = tableViews(app.started.services.app.dataSource, {
    show: app.dumper.tables.map(({ name }) => name),
  });
  const written = new Set(plan?.changes.map(({ table }) => table));
  const tables = [...arranged.tables].map(([table, stored]) => {
    const pending =
      inputs?.capture.changes.flatMap((set) =>
        set.table.name === table.name ? set.items.flatMap(({ after }) => (after ? [after] : [])) : [],
      ) ?? [];
    return { table, view: viewOf(table), rows: [...stored, ...pending] };
  });
  const cells = tables.flatMap(({ table, view, rows }) => {
    return view.columns.flatMap(({ name, shown }, at): Hidden[] => {
      const secret = !widest(table).columns[at]!.shown;
      if (shown || !(secret || written.has(table.name))) return [];
      const values = new Set(rows.flatMap((row) => row[at] || []));
      return [...values].map((value) => ({
        value,
        secret,
        source: `${table.name}.${name}`,
        place: { table, column: name },
      }));
    });
  });
  return [...credentialsIn(options.request), ...cells, ...credentialsInCells(tables)];
}

/**
 * The credentials that are known by their form or by a name beside them. A marker in the place of one would not be
 * hidden, so only those that are too long to turn up by chance count. Nor does one that another cell shows anyway.
 */
function credentialsInCells(
  tables: readonly Readonly<{ view: TableView; rows: readonly Row[] }>[],
): Hidden[] {
  const found = new Map<string, string>();
  const open: string[] = [];
  for (const { view, rows } of tables) {
    for (const row of rows) {
      view.columns.forEach((column, at) => {
        const kept = new Set(textsIn(valueAt(view, row, at)));
        if (column.shown) open.push([...kept].join('\n'));
        const whole = textsIn(toValue({ ...column, named: true }, row[at] ?? null));
        for (const text of whole.filter((part) => !kept.has(part)))
          for (const value of [text, ...credentialsInText(text)])
            found.set(value, `${view.name}.${column.name}`);
      });
    }
  }
  const shown = open.join('\n');
  return [...found]
    .filter(([value]) => value.length >= TELLING_LENGTH && !shown.includes(value))
    .map(([value, source]) => ({ value, source, secret: true }));
}

/** Puts a marker in the value's place, and previews again. */
async function markerShows(testCase: TestCase, { value, secret, place }: Hidden): Promise<boolean> {
  if (!place) return false;
  const { app, arranged } = testCase;
  const marker = `m${randomBytes(4).toString('hex')}`;
  await app.restore(arranged);
  const { result: planted, after } = await app.observe(() =>
    app.dumper.replace(place.table, place.column, value, marker),
  );
  if (!planted) return false;
  const { plan } = await testCase.previewAgain(after);
  return reveals(await everythingTold(testCase, plan), { value: marker, secret });
}

function credentialsIn(value: unknown, name = ''): Hidden[] {
  if (typeof value === 'object' && value !== null)
    return Object.entries(value).flatMap(([key, item]) => credentialsIn(item, key));
  return typeof value === 'string' && (namesCredential(name) || /^authorization$/i.test(name))
    ? [{ value: value.replace(/^(Bearer|Basic) +/i, ''), source: `the request's ${name}`, secret: true }]
    : [];
}

function textsIn(value: unknown): string[] {
  if (typeof value === 'object' && value !== null) return Object.values(value).flatMap(textsIn);
  return typeof value === 'string' || typeof value === 'number' ? [String(value)] : [];
}
