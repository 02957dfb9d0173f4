import { currentScope } from '../../scope/context.js';
import { defines, type Adapter } from '../adapter.js';
import { patch } from '../patch.js';
import { SubmittedJob, type Callable } from './submitted-job.js';

export const asyncLock: Adapter = {
  recognizes: (candidate) => defines(candidate, 'acquire', '_acquireBatch', 'isBusy'),

  install(prototype) {
    patch<Callable>(prototype, 'acquire', function (acquire, ...args) {
      const [key, task, callback, ...rest] = args;
      if (typeof task !== 'function') return acquire.apply(this, args);
      const job = new SubmittedJob();
      return typeof callback === 'function'
        ? acquire.call(this, key, job.bind(task), job.bindLast(callback as Callable), ...rest)
        : job.until(() => acquire.call(this, key, job.bind(task), callback, ...rest));
    });
  },
};

/** async-mutex keeps each caller's context by itself. A run only has to wait for its turn. */
export const asyncMutex: Adapter = {
  recognizes: (candidate) => defines(candidate, 'acquire', 'runExclusive', 'waitForUnlock', 'setValue'),

  install(semaphore) {
    for (const name of ['acquire', 'waitForUnlock']) {
      patch<Callable>(semaphore, name, function (wait, ...args) {
        return currentScope()
          ? new SubmittedJob().until(() => wait.apply(this, args))
          : wait.apply(this, args);
      });
    }
  },
};
