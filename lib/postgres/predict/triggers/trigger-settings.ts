import { unsupported } from '../../../plan/issue.js';
import type { SettingChange } from '../../catalog/functions.js';
import { applySettings, readSettings, type SettingValues } from '../../session/settings.js';
import type { Connection } from '../../wire/connection.js';

/**
 * The settings that triggers change with `set_config`. Each lasts to the end of the app's transaction, which is only a
 * savepoint of the real one, and so has to be put back.
 */
export class TriggerSettings {
  #before: SettingValues = {};

  async beforeChanging(connection: Connection, changes: readonly SettingChange[]): Promise<void> {
    if (changes.some(({ local }) => !local)) throw unsupported('A setting that outlasts the transaction');
    const names = changes.map(({ name }) => name).filter((name) => !Object.hasOwn(this.#before, name));
    if (names.length > 0) this.#before = { ...this.#before, ...(await readSettings(connection, names)) };
  }

  restore(connection: Connection): void {
    applySettings(connection, this.#before);
    this.#before = {};
  }
}
