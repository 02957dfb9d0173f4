import type { VariableSetStmt } from 'libpg-query';
import pg from 'pg';
import { unsupported } from '../../plan/issue.js';
import type { SettingChange } from '../catalog/functions.js';
import { parse, type Statement } from '../syntax/statement.js';
import { constantOf, unwrap } from '../syntax/tree.js';
import type { Connection } from '../wire/connection.js';
import type { CheckedStatement, Run } from './run.js';

/**
 * The settings that a run can take on: they change neither the text of values nor what READ ONLY forbids. Dotted
 * names are the app's own.
 */
const HARMLESS =
  /^(search_path|role|row_security|timezone|application_name|client_min_messages|default_text_search_config|\w+_(timeout|mem|cost)|jit|enable_\w+|(?!plannable\.)\w+(\.\w+)+)$/;

export type SettingValues = Readonly<Record<string, string>>;

export function isHarmless(name: string): boolean {
  return HARMLESS.test(name);
}

/** Changes settings until the transaction ends. */
export function applySettings(connection: Connection, values: SettingValues): void {
  for (const entry of Object.entries(values)) connection.defer('SELECT set_config($1, $2, true)', entry);
}

export async function readSettings(connection: Connection, names: readonly string[]): Promise<SettingValues> {
  const results = await Promise.all(
    names.map((name) => connection.query('SELECT current_setting($1, true)', [name])),
  );
  return Object.fromEntries(names.map((name, at) => [name, results[at]!.rows[0]![0] ?? '']));
}

/** Sends queries under other settings, and then puts the present ones back. */
export async function withSettings<T>(
  connection: Connection,
  values: SettingValues,
  send: () => Promise<T>,
): Promise<T> {
  const original = await readSettings(connection, Object.keys(values));
  applySettings(connection, values);
  const result = await send();
  applySettings(connection, original);
  return result;
}

export function changeMadeBy({ name = '', is_local }: VariableSetStmt): SettingChange {
  return allowed({ name, local: is_local === true });
}

/** `SET LOCAL` of one of the app's own settings, as the call that does the same. Any other statement stays as it is. */
export function setLocalAsCall(statement: Statement): Statement {
  const { name = '', is_local, args = [] } = unwrap(statement.node, 'VariableSetStmt') ?? {};
  const value = is_local && name.includes('.') && args.length === 1 ? constantOf(args[0], []) : undefined;
  if (value === undefined) return statement;
  return parse(`SELECT pg_catalog.set_config(${pg.escapeLiteral(name)}, ${pg.escapeLiteral(value)}, true)`);
}

/** The settings that a query changes through `set_config`, by itself or in a function. */
export function changesMadeBy({ catalog }: Run, { statement, values }: CheckedStatement): SettingChange[] {
  return statement.references.calls
    .flatMap((call) => {
      if (catalog.behaviourOf(call) !== 'setting') return catalog.routine(call)?.sets ?? [];
      const [name, , local] = call.args ?? [];
      return {
        name: constantOf(name, values) ?? '(computed)',
        local: /^t(rue)?$/i.test(constantOf(local, values) ?? ''),
      };
    })
    .map(allowed);
}

function allowed({ name, local }: SettingChange): SettingChange {
  if (!isHarmless(name.toLowerCase())) throw unsupported(`Setting ${name}`);
  return { name: name.toLowerCase(), local };
}

/** The settings of one of the connections that the app believes it has. */
export class ConnectionSettings {
  /** What its open transaction has changed, with `SET LOCAL` or otherwise. */
  local: SettingValues = {};

  session: SettingValues = {};

  /** `adopted` has the values of the real connection that this one stands for, such as one that middleware holds. */
  constructor(public adopted: SettingValues = {}) {}

  /** `RESET ALL` keeps the role, and `DISCARD ALL` does not. */
  reset({ keepRole }: { keepRole: boolean }): void {
    const kept = ({ role }: SettingValues): SettingValues => (keepRole && role ? { role } : {});
    [this.adopted, this.session, this.local] = [kept(this.adopted), kept(this.session), kept(this.local)];
  }
}

/**
 * Gives the run's one real connection the settings of whichever of the app's connections a statement comes from.
 * It only ever sets them for the transaction, so none reaches the pool.
 */
export class SettingsSwitch {
  /** Every value that the app has set in this run, on any connection. */
  assigned: SettingValues = {};
  /** What the real connection has now, in place of its own values. */
  #applied: SettingValues = {};
  #original: SettingValues = {};

  constructor(
    private readonly run: Run,
    /** What every connection starts with. */
    private readonly base: SettingValues,
  ) {}

  get current(): SettingValues {
    return this.#applied;
  }

  async switchTo({ adopted, session, local }: ConnectionSettings): Promise<void> {
    await this.#learnOriginals(Object.keys({ ...adopted, ...this.base }));
    const customised = Object.entries(adopted).filter(([name, value]) => value !== this.#original[name]);
    this.#apply({ ...adopted, ...this.base, ...Object.fromEntries(customised), ...session, ...local });
  }

  /** Runs a statement that changes settings, and notes their new values for the connection that sent it. */
  async change<T>(
    target: ConnectionSettings,
    changes: readonly SettingChange[],
    send: () => Promise<T>,
  ): Promise<T> {
    if (changes.length === 0) return send();
    const { connection } = this.run;
    const names = changes.map(({ name }) => name);
    await this.#learnOriginals(names);
    // A change to the session would outlive a commit, so it is undone and made again for the transaction.
    const outlives = changes.some(({ local }) => !local);
    if (outlives) connection.defer('SAVEPOINT plannable_setting');
    const result = await send();
    const values = await readSettings(connection, names);
    if (outlives) {
      connection.defer('ROLLBACK TO plannable_setting');
      connection.defer('RELEASE plannable_setting');
    } else this.#noteApplied({ ...this.#applied, ...values });

    for (const { name, local } of changes) {
      target.local = { ...target.local, [name]: values[name]! };
      if (!local) target.session = { ...target.session, [name]: values[name]! };
    }
    this.assigned = { ...this.assigned, ...values };
    await this.switchTo(target);
    return result;
  }

  /** Undoes what triggers have set for one of the app's transactions, since the run's real one goes on. */
  endTransaction(): void {
    const known = { ...this.#original, ...this.#applied };
    for (const name of this.run.catalog.settingsOfRoutines())
      this.run.connection.defer('SELECT set_config($1, $2, true)', [name, known[name] ?? null]);
  }

  /** Gives the real connection its own values back, for the library's statements. */
  restore(): void {
    this.#apply({});
  }

  /** Returns a function to call after a rollback to this moment, which itself restores the real connection. */
  checkpoint(target: ConnectionSettings): () => void {
    const [applied, { adopted, session, local }] = [this.#applied, target];
    return () => {
      Object.assign(target, { adopted, session, local });
      this.#noteApplied(applied);
    };
  }

  async #learnOriginals(names: readonly string[]): Promise<void> {
    const unknown = names.filter((name) => !Object.hasOwn(this.#original, name));
    if (unknown.length > 0)
      this.#original = { ...this.#original, ...(await readSettings(this.run.connection, unknown)) };
  }

  #apply(wanted: SettingValues): void {
    const present = { ...this.#original, ...this.#applied };
    const changed = Object.entries({ ...this.#original, ...wanted }).filter(
      ([name, value]) => present[name] !== value,
    );
    applySettings(this.run.connection, Object.fromEntries(changed));
    this.#noteApplied(wanted);
  }

  #noteApplied(values: SettingValues): void {
    if (values.search_path !== this.#applied.search_path || values.role !== this.#applied.role)
      this.run.catalog.forgetNames();
    this.#applied = values;
  }
}
