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

/** A shorter value can appear by chance, so it counts as a leak only if a canary put in its place leaks too. */
const CONCLUSIVE_LENGTH = 12;

interface HiddenValue {
  readonly value: string;
  readonly source: string;
  /** True for a credential, which may appear nowhere. An effect's `describe` may show other hidden values. */
  readonly secret: boolean;
  readonly place?: Readonly<{ table: DumpedTable; column: string }>;
}

/** All the text that the caller was given: in effects, and everywhere else. */
type ShownText = Readonly<Record<'effects' | 'rest', string>>;

/** Looks for hidden values in a plan, its pages and the refusals so far. */
export async function findLeak(testCase: TestCase, plan: Plan | undefined): Promise<string | undefined> {
  const shown = await shownText(testCase, plan);
  const cleared = new Set<string>();
  for (const hidden of await hiddenValues(testCase, plan)) {
    if (!reveals(shown, hidden.value, hidden.secret)) continue;
    const isConclusive = hidden.secret && hidden.value.length >= CONCLUSIVE_LENGTH;
    if (isConclusive || (!cleared.has(hidden.source) && (await canaryLeaks(testCase, hidden))))
      return `The hidden value ${JSON.stringify(hidden.value)}, from ${hidden.source}, was given to the caller.`;
    cleared.add(hidden.source);
  }
  return undefined;
}

function reveals(shown: ShownText, value: string, secret: boolean): boolean {
  return shown.rest.includes(value) || (secret && shown.effects.includes(value));
}

async function shownText({ client, refusals }: TestCase, plan: Plan | undefined): Promise<ShownText> {
  if (!plan) return { effects: '', rest: textsIn(refusals).join('\n') };
  const pagesOf = async (groups: readonly (ChangeGroup | EffectGroup)[]): Promise<unknown[]> => {
    const pages: unknown[] = [...groups];
    for (let { next } of groups) {
      while (next) {
        const { body } = await client.read(plan, next);
        pages.push(body);
        ({ next } = body as ChangeGroup);
      }
    }
    return pages;
  };
  const manifest = plan.links?.manifest && (await client.read(plan, plan.links.manifest)).body;
  const reads = isRecord(manifest) && manifest.reads;
  const rest = [{ ...plan, effects: [] }, await pagesOf(plan.changes), reads, refusals];
  return { effects: textsIn(await pagesOf(plan.effects)).join('\n'), rest: textsIn(rest).join('\n') };
}

/** Credentials anywhere in the database or the request, and the hidden cells of the tables that the plan changes. */
async function hiddenValues(testCase: TestCase, plan: Plan | undefined): Promise<HiddenValue[]> {
  const { app, arranged, viewOf, options } = testCase;
  const { inputs } = await testCase.preview();
  const show = app.dumper.tables.map(({ name }) => name);
  const allShown = tableViews(app.services.app.dataSource, { show });
  const written = new Set(plan?.changes.map(({ table }) => table));
  const tables = [...arranged.tables].map(([table, stored]) => {
    const sets = inputs?.capture.changes.filter((set) => set.table.name === table.name) ?? [];
    const pending = sets.flatMap(({ items }) => items.flatMap(({ after }) => (after ? [after] : [])));
    return { table, view: viewOf(table), rows: [...stored, ...pending] };
  });
  const cells = tables.flatMap(({ table, view, rows }) => {
    return view.columns.flatMap(({ name, shown }, at): HiddenValue[] => {
      const secret = !allShown(table).columns[at]!.shown;
      if (shown || !(secret || written.has(table.name))) return [];
      const values = new Set(rows.flatMap((row) => row[at] || []));
      const source = `${table.name}.${name}`;
      return [...values].map((value) => ({ value, secret, source, place: { table, column: name } }));
    });
  });
  return [...credentialsIn(options.request), ...cells, ...credentialsInCells(tables)];
}

/**
 * The credentials inside cells, recognised by their form or by a name beside them. A canary would not be recognised, so
 * only those of a conclusive length count, and only if no other cell shows the same text anyway.
 */
function credentialsInCells(tables: readonly { view: TableView; rows: readonly Row[] }[]): HiddenValue[] {
  const found = new Map<string, string>();
  const shownCells: string[] = [];
  for (const { view, rows } of tables) {
    for (const row of rows) {
      view.columns.forEach((column, at) => {
        const kept = new Set(textsIn(valueAt(view, row, at)));
        if (column.shown) shownCells.push([...kept].join('\n'));
        const whole = textsIn(toValue({ ...column, named: true }, row[at] ?? null));
        for (const text of whole.filter((part) => !kept.has(part)))
          for (const value of [text, ...credentialsInText(text)])
            found.set(value, `${view.name}.${column.name}`);
      });
    }
  }
  const shown = shownCells.join('\n');
  return [...found]
    .filter(([value]) => value.length >= CONCLUSIVE_LENGTH && !shown.includes(value))
    .map(([value, source]) => ({ value, source, secret: true }));
}

/** Replaces the value in the database with a random canary, previews again, and looks for the canary. */
async function canaryLeaks(testCase: TestCase, { value, secret, place }: HiddenValue): Promise<boolean> {
  if (!place) return false;
  const { app, arranged } = testCase;
  const canary = `m${randomBytes(4).toString('hex')}`;
  await app.restore(arranged);
  const { result: planted, after } = await app.observe(() =>
    app.dumper.replace(place.table, place.column, value, canary),
  );
  if (!planted) return false;
  const { plan } = await testCase.previewAgain(after);
  return reveals(await shownText(testCase, plan), canary, secret);
}

function credentialsIn(value: unknown, name = ''): HiddenValue[] {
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
