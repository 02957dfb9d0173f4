import { startEmbeddedDatabase } from 'nestjs-plannable/testing';
import { expectLibraryToWork } from './commonjs-library.js';

// Before Node 24.9, jest cannot require() an ES module, so the library gets the other build than the app.
it('works with a CommonJS library', async () => {
  const database = await startEmbeddedDatabase();
  await expectLibraryToWork(database.options).finally(() => database.close());
});
