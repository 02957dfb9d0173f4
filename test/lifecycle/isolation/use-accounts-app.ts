import { createDatabase } from '../../support/database.js';
import { startAccountsApp } from './accounts-app.js';

/** Gives a test file one database, and closes the apps that each test starts on it. */
export function useAccountsApps() {
  let database;
  const started = [];
  beforeAll(async () => void (database = await createDatabase()));
  afterEach(async () => {
    for (const bank of started.splice(0)) await bank.close();
  });
  afterAll(() => database.close());

  return async (plannable = {}, options = {}) => {
    const bank = await startAccountsApp(plannable, { database, options });
    started.push(bank);
    return bank;
  };
}
