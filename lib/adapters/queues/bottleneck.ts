import { currentScope, outsideScope } from '../../scope/context.js';
import { dataCopier } from '../../scope/copyable.js';
import { defines, type Adapter } from '../adapter.js';
import { patch } from '../patch.js';
import { SubmittedJob, type Callable } from './submitted-job.js';

/** The methods of Bottleneck's job that call its task, or the listeners for its events. */
const STEPS = ['doReceive', 'doQueue', 'doRun', 'doExecute', 'doExpire', 'doDrop'];

export const bottleneck: Adapter = {
  recognizes: (candidate) => defines(candidate, 'schedule', 'submit', 'wrap', '_receive', '_run', '_free'),

  install(prototype) {
    // Every job comes through here, even from a function that was wrapped before the app started.
    patch<Callable>(prototype, '_receive', function (receive, received) {
      const [job, steps] = [new SubmittedJob(), received as Record<string, Callable>];
      for (const name of STEPS) steps[name] = job.bind(steps[name]!);
      for (const name of ['_resolve', '_reject']) steps[name] = job.bindLast(steps[name]!);
      return outsideScope(() => receive.call(this, received));
    });

    // The limiter's own timers and counters, which may be in Redis, serve every request.
    for (const name of ['_run', '_free']) {
      patch<Callable>(prototype, name, function (original, ...args) {
        return outsideScope(() => original.apply(this, args));
      });
    }
  },
};

/** A batch mixes the items of several requests, so a run's item joins one only after the commit. */
export const bottleneckBatcher: Adapter = {
  recognizes: (candidate) => defines(candidate, 'add', '_flush', '_resetPromise'),

  install(prototype) {
    patch<Callable>(prototype, 'add', function (add, item) {
      const scope = currentScope();
      if (!scope) return add.call(this, item);
      if (scope.closed) return scope.late('An item for a batch', () => add.call(this, item));
      scope.effects.noteWithheld('item_batched');
      const copy = dataCopier(scope.app)(item);
      scope.withhold(() => void add.call(this, copy));
      return Promise.resolve();
    });
  },
};
