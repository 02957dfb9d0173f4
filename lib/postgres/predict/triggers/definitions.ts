import pg from 'pg';
import { unsupported } from '../../../plan/issue.js';
import type { Action } from '../../../plan/plan.js';
import { positionsWhere } from '../../../plan/table.js';
import type { Catalog } from '../../catalog/catalog.js';
import type { Definition } from '../../catalog/definition.js';
import { affectedBy, positionsNamed, type Table, type Trigger } from '../../catalog/table.js';
import { quote } from '../../wire/sql.js';

/** What sets triggers off. `updated` holds the columns in an update's `SET`. */
export interface Firing {
  readonly table: Table;
  readonly action: Action;
  readonly updated?: readonly number[] | undefined;
}

/** The triggers that listen for a write, in firing order. */
export function triggersFor(
  { table, action, updated = [] }: Firing,
  test: (trigger: Trigger) => boolean,
): Trigger[] {
  const listening = table.triggers.filter((trigger) => trigger.events.includes(action) && test(trigger));
  if (action !== 'update' || listening.every(({ columns }) => columns.length === 0)) return listening;
  // A trigger may change any column, so where there is one, every generated column counts as updated.
  const mayChangeAny = table.triggers.some(
    ({ before, perRow, events }) => before && perRow && events.includes(action),
  );
  const touched = [
    ...affectedBy(table, updated),
    ...positionsWhere(table, ({ generated }) => generated && mayChangeAny),
  ];
  return listening.filter(
    ({ columns }) =>
      columns.length === 0 || positionsNamed(table, columns).some((at) => touched.includes(at)),
  );
}

type Translation = (args: readonly string[], firing: Firing) => string;

function searchVector(configurationOf: (argument: string) => string): Translation {
  return ([target, configuration, ...sources], { table, action, updated = [] }) => {
    const positions = positionsNamed(table, sources);
    const padded = positions
      .map((at) => table.columns[at]!)
      .find(({ baseType }) => /^(bpchar|character)$/.test(baseType));
    if (padded) {
      const message = pg.escapeLiteral(`column "${padded.name}" is not of a character type`);
      return `RAISE datatype_mismatch USING MESSAGE = ${message};`;
    }
    if (action === 'update' && !positions.some((at) => updated.includes(at))) return '';
    const text = `concat_ws(' ', ${sources.map((source) => quote('new', source)).join(', ')})`;
    return `${quote('new', target)} := to_tsvector(${configurationOf(configuration!)}, ${text});`;
  };
}

/** Well-known trigger functions in C, by their symbols, each as the PL/pgSQL that does the same. */
const TRANSLATIONS: Readonly<Record<string, Translation>> = {
  moddatetime: ([column]) => `${quote('new', column)} := now();`,
  insert_username: ([column]) => `${quote('new', column)} := current_user;`,
  suppress_redundant_updates_trigger: () => 'IF NEW *= OLD THEN RETURN NULL; END IF;',
  tsvector_update_trigger_byid: searchVector((name) => `${pg.escapeLiteral(name)}::regconfig`),
  tsvector_update_trigger_bycolumn: searchVector((column) => quote('new', column)),
};

/** A trigger's function, in PL/pgSQL if it is one of the well-known ones in C. */
export async function functionOf(catalog: Catalog, trigger: Trigger, firing: Firing): Promise<Definition> {
  const [routine] = await catalog.routinesOf([trigger]);
  const definition = routine?.definitions[0];
  if (!definition)
    throw unsupported(`The trigger ${trigger.name}, whose function has just been dropped,`, 'Preview again.');
  if (!Object.hasOwn(TRANSLATIONS, definition.source)) return definition;
  const steps = TRANSLATIONS[definition.source]!(trigger.arguments, firing);
  return { ...definition, language: 'plpgsql', source: `BEGIN ${steps} RETURN NEW; END` };
}
