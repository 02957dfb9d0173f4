import { StorageDriver } from 'typeorm-transactional';
import { describeTypeormTransactional } from './typeorm-transactional.js';

describeTypeormTransactional('after', StorageDriver.CLS_HOOKED);
