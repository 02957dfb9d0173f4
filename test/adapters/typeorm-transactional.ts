import { setImmediate } from 'node:timers/promises';
import {
  addTransactionalDataSource,
  initializeTransactionalContext,
  runInTransaction,
  runOnTransactionCommit,
  runOnTransactionRollback,
  type StorageDriver,
} from 'typeorm-transactional';
import { outline, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { Note, stored } from './note-entity.js';

/** Both packages patch TypeORM for the life of the process, so each order has a test file of its own. */
export function describeTypeormTransactional(order: 'before' | 'after', storageDriver: StorageDriver) {
  describe(`typeorm-transactional with ${storageDriver}, set up ${order} the library`, () => {
    let lab: Lab;
    beforeAll(async () => {
      if (order === 'before') initializeTransactionalContext({ storageDriver });
      lab = await startScriptedApp({ entities: [Note] });
      if (order === 'after') {
        await lab.run(() => 'The library has patched all that it will.');
        initializeTransactionalContext({ storageDriver });
      }
      addTransactionalDataSource(lab.dataSource);
    });
    afterAll(() => lab.close());
    beforeEach(() => lab.reset());

    const add = (id: string) => lab.dataSource.getRepository(Note).insert({ id });
    const failing = (id: string) => () => add(id).then(() => Promise.reject(new Error('undone')));

    it('plans joined and parallel transactions, without those that roll back', async () => {
      const joined = () => add('a').then(() => runInTransaction(() => add('c')));
      const { plan } = await lab.run(() =>
        Promise.allSettled([joined, failing('b'), () => add('d')].map((work) => runInTransaction(work))),
      );
      expect([outline(plan), await stored(lab.dataSource)]).toEqual([['insert note x3'], 'acd']);
    });

    it('fires commit hooks only after a real commit', async () => {
      const seen: string[] = [];
      const withHook = (work) =>
        runInTransaction(() => {
          runOnTransactionCommit(() => void stored(lab.dataSource).then((rows) => seen.push(rows)));
          return work();
        });
      const diverging = await lab.preview((_db, { mode }) => withHook(() => add(mode)));
      await lab.execute(diverging).expect(409);
      expect(seen).toEqual([]);

      const { plan } = await lab.run(() =>
        Promise.allSettled([withHook(failing('a')), withHook(() => add('b'))]),
      );
      while (seen.length < 1) await setImmediate();
      expect([seen, plan.assumptions]).toMatchObject([['b'], [{ dependency: 'commit-hooks' }]]);

      await lab.direct(() => withHook(() => add('c'))).expect(201);
      while (seen.length < 2) await setImmediate();
      expect(seen).toEqual(['b', 'bc']);
    });

    it('plans what a rollback hook writes', async () => {
      const { plan } = await lab.run(() =>
        runInTransaction(() => {
          runOnTransactionRollback(() => void add('z'));
          return failing('a')();
        }).catch(() => 'caught'),
      );
      expect([outline(plan), await stored(lab.dataSource)]).toEqual([['insert note x1'], 'z']);
    });
  });
}
