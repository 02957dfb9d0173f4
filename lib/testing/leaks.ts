import { randomBytes } from 'node:crypto';
import { namesCredential } from '../plan/column-names.js';
import { tableViews } from '../capture/table-views.js';
import { isRecord } from '../plan/json.js';
import type { ChangeGroup, EffectGroup, Plan } from '../plan/plan.js';
import { quote } from '../postgres/sql.js';
import type { DumpedTable } from './dump.js';
import type { Trial } from './trial.js';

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
export async function findLeak(trial: Trial, plan: Plan | undefined): Promise<string | undefined> {
  const told = await everythingTold(trial, plan);
  const cleared = new Set<string>();
  for (const hidden of await hiddenValues(trial, plan)) {
    if (!reveals(told, hidden)) continue;
    const telling = hidden.secret && hidden.value.length >= TELLING_LENGTH;
    if (telling || (!cleared.has(hidden.source) && (await markerShows(trial, hidden))))
      return `The hidden value ${JSON.stringify(hidden.value)}, from ${hidden.source}, was given to the caller.`;
    cleared.add(hidden.source);
  }
  return undefined;
}

function reveals({ effects, rest }: Told, { value, secret }: Pick<Hidden, 'value' | 'secret'>): boolean {
  return rest.includes(value) || (secret && effects.includes(value));
}

async function everythingTold({ door, refusals }: Trial, plan: Plan | undefined): Promise<Told> {
  if (!plan) return { effects: '', rest: textsIn(refusals).join('\n') };
  const pagesOf = async (groups: readonly (ChangeGroup | EffectGroup)[]): Promise<unknown[]> => {
    const pages: unknown[] = [...groups];
    for (let { next } of groups) {
      while (next) ({ next } = pages[pages.push((await door.read(plan, next)).body) - 1] as ChangeGroup);
    }
    return pages;
  };
  const manifest = plan.links && (await door.read(plan, plan.links.manifest)).body;
  const rest = [
    { ...plan, effects: [] },
    await pagesOf(plan.changes),
    isRecord(manifest) && manifest.reads,
    refusals,
  ];
  return { effects: textsIn(await pagesOf(plan.effects)).join('\n'), rest: textsIn(rest).join('\n') };
}

/** Credentials anywhere in the database or the request, and the hidden cells of the tables that the plan changes. */
async function hiddenValues(trial: Trial, plan: Plan | undefined): Promise<Hidden[]> {
  const { rig, arranged, viewOf, options } = trial;
  const { script } = await trial.preview();
  const widest = tableViews(rig.started.services.dataSource, {
    show: rig.dumper.tables.map(({ name }) => name),
  });
  const written = new Set(plan?.changes.map(({ table }) => table));
  const cells = [...arranged.tables].flatMap(([table, rows]) => {
    const pending =
      script?.capture.changes.flatMap((set) =>
        set.table.name === table.name ? set.items.flatMap(({ after }) => (after ? [after] : [])) : [],
      ) ?? [];
    return viewOf(table).columns.flatMap(({ name, shown }, at): Hidden[] => {
      const secret = !widest(table).columns[at]!.shown;
      if (shown || !(secret || written.has(table.name))) return [];
      const values = new Set([...rows, ...pending].flatMap((row) => row[at] || []));
      return [...values].map((value) => ({
        value,
        secret,
        source: `${table.name}.${name}`,
        place: { table, column: name },
      }));
    });
  });
  return [...credentialsIn(options.request), ...cells];
}

/** Puts a marker in the value's place, and previews again. */
async function markerShows(trial: Trial, { value, secret, place }: Hidden): Promise<boolean> {
  if (!place) return false;
  const { rig, arranged } = trial;
  const [marker, column] = [`m${randomBytes(4).toString('hex')}`, quote(place.column)];
  await rig.restore(arranged);
  const plant = `UPDATE ${place.table.sql} SET ${column} = $1::text WHERE ${column}::text = $2`;
  const { result: planted, after } = await rig.observe(() =>
    rig.dumper.unchecked((connection) => connection.query(plant, [marker, value])).catch(() => undefined),
  );
  if (!planted?.rowCount) return false;
  const { plan } = await trial.previewAgain(after);
  return reveals(await everythingTold(trial, plan), { value: marker, secret });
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
