import type { VariableSetStmt } from 'libpg-query';
import type { Connection } from './connection.js';
import { unsupported } from './errors.js';
import type { Call, Run } from './run.js';
import { constantOf } from './syntax/tree.js';

/** Settings that change neither the text of values nor what READ ONLY forbids. Dotted names are the app's own. */
const HARMLESS =
  /^(search_path|role|timezone|application_name|(statement|lock)_timeout|work_mem|jit|enable_\w+|\w+_cost|(?!plannable\.)\w+(\.\w+)+)$/;

export type SettingValues = Readonly<Record<string, string>>;

export function applySettings(connection: Connection, values: Readonly<Record<string, string | null>>): void {
  for (const entry of Object.entries(values)) connection.defer('SELECT set_config($1, $2, true)', entry);
}

export async function readSettings(connection: Connection, names: readonly string[]): Promise<SettingValues> {
  const results = await Promise.all(
    names.map((name) => connection.query('SELECT current_setting($1, true)', [name])),
  );
  return Object.fromEntries(names.map((name, at) => [name, results[at]!.rows[0]![0] ?? '']));
}

export function nameSetBy({ name = '', is_local }: VariableSetStmt): string {
  return allowed(name, is_local === true);
}

/** The settings that a query changes through `set_config`. */
export function namesSetBy({ catalog }: Run, { statement, values }: Call): string[] {
  return statement.references.calls
    .filter((call) => catalog.behaviourOf(call) === 'setting')
    .map(({ args = [] }) =>
      allowed(
        constantOf(args[0], values) ?? '(computed)',
        /^t(rue)?$/i.test(constantOf(args[2], values) ?? ''),
      ),
    );
}

function allowed(name: string, local: boolean): string {
  if (!HARMLESS.test(name.toLowerCase())) throw unsupported(`Setting ${name || 'everything'}`);
  if (!local)
    throw unsupported(`Setting ${name} for the whole session`, 'Use SET LOCAL inside a transaction.');
  return name.toLowerCase();
}

/** The app's `SET LOCAL`s. They must end with its transaction, and a released savepoint would keep them. */
export class LocalSettings {
  #current: SettingValues = {};
  #original: SettingValues = {};

  constructor(private readonly run: Run) {}

  get current(): SettingValues {
    return this.#current;
  }

  async change<T>(names: readonly string[], send: () => Promise<T>): Promise<T> {
    if (names.length === 0) return send();
    const before = await readSettings(this.run.connection, names);
    const result = await send();
    this.#original = { ...before, ...this.#original };
    this.#become({ ...this.#current, ...(await readSettings(this.run.connection, names)) });
    return result;
  }

  end(): void {
    applySettings(this.run.connection, this.#original);
    this.#original = {};
    this.#become({});
  }

  checkpoint(): () => void {
    const [current, original] = [this.#current, this.#original];
    return () => {
      this.#original = original;
      this.#become(current);
    };
  }

  #become(values: SettingValues): void {
    if (values.search_path !== this.#current.search_path || values.role !== this.#current.role)
      this.run.catalog.forgetNames();
    this.#current = values;
  }
}
