import { StorageDriver } from 'typeorm-transactional';
import { describeTypeormTransactional } from './typeorm-transactional.js';

describeTypeormTransactional('before', StorageDriver.ASYNC_LOCAL_STORAGE);
