import { Exclude } from 'class-transformer';
import {
  addTransactionalDataSource,
  initializeTransactionalContext,
  runInTransaction,
  runOnTransactionCommit,
  StorageDriver,
} from 'typeorm-transactional';
import { serveNotes } from './notes.js';

initializeTransactionalContext({ storageDriver: StorageDriver.AUTO });

void serveNotes({
  exclude: Exclude(),
  connected: addTransactionalDataSource,
  transaction: (work, onCommit) =>
    runInTransaction(() => {
      runOnTransactionCommit(onCommit);
      return work();
    }),
});
