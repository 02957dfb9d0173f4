import { outsideScope } from '../../scope/context.js';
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
