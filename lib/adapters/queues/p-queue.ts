import { entryOf } from '../../plan/multimap.js';
import { unwrapped } from '../../plan/proxy-target.js';
import { defines, type Adapter } from '../adapter.js';
import { patch } from '../patch.js';
import { SubmittedJob, type Callable } from './submitted-job.js';

interface Queue {
  listenerCount(event: string): number;
}

/** For each queue, the jobs that have just ended, with the result or error that its next events will carry. */
const outcomes = new WeakMap<Queue, Map<SubmittedJob, unknown>>();

export const pQueue: Adapter = {
  recognizes: (candidate) => defines(candidate, 'add', 'addAll', 'onEmpty', 'onIdle'),

  install(prototype) {
    patch<Callable<Queue>>(prototype, 'add', function (add, task, ...rest) {
      const job = new SubmittedJob();
      const submit = (run: unknown): unknown => job.until(() => add.call(this, job.bind(run), ...rest));
      if (this.listenerCount('completed') + this.listenerCount('error') === 0) return submit(task);

      const ended = entryOf(outcomes, unwrapped(this), () => new Map<SubmittedJob, unknown>());
      let isOver = false;
      const note = (outcome: unknown): unknown => isOver || ended.set(job, outcome);
      const result = submit((...args: unknown[]) => {
        const running = new Promise((resolve) => resolve((task as Callable)(...args)));
        running.then(note, note);
        return running;
      });
      return (result as Promise<unknown>).finally(() => {
        isOver = true;
        ended.delete(job);
      });
    });

    patch<Callable<Queue>>(prototype, 'emit', function (emit, ...args) {
      const ended =
        args[0] === 'completed' || args[0] === 'error' ? outcomes.get(unwrapped(this)) : undefined;
      for (const [job, outcome] of ended ?? [])
        if (Object.is(outcome, args[1]) && ended!.delete(job)) return job.bind(emit).apply(this, args);
      return emit.apply(this, args);
    });
  },
};
