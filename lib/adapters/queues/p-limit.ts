import { defines, type Adapter } from '../adapter.js';
import { FunctionField } from '../packages/function-field.js';
import { patch } from '../patch.js';
import { SubmittedJob, type Callable } from './submitted-job.js';

/** p-limit 3 keeps its jobs in a yocto-queue, whose prototype reaches every limiter, wherever it is held. */
export const yoctoQueue: Adapter = {
  recognizes: (candidate) =>
    defines(candidate, 'enqueue', 'dequeue', 'clear') &&
    Object.hasOwn(candidate, 'size') &&
    Object.hasOwn(candidate, Symbol.iterator),

  install(prototype) {
    patch<Callable>(prototype, 'enqueue', function (enqueue, ...args) {
      const [run] = args;
      // Whatever else an app keeps in such a queue must come out as it went in.
      if (typeof run !== 'function' || !/^bound run\d*$/.test(run.name)) return enqueue.apply(this, args);
      const job = new SubmittedJob();
      return enqueue.call(
        this,
        job.bind(() => job.until(run as Callable)),
      );
    });
  },
};

/** A limiter of any version, in a provider's field or a module's exports. In a bundle, nothing else reaches it. */
export const pLimit: Adapter<FunctionField> = {
  recognizes: (candidate) =>
    candidate instanceof FunctionField &&
    ['activeCount', 'pendingCount'].every((name) => Object.hasOwn(candidate.value, name)),

  install({ value, replace }) {
    const apply = (limit: Callable, self: unknown, [task, ...args]: unknown[]): unknown => {
      const job = new SubmittedJob();
      return job.until(() => limit.call(self, job.bind(task), ...args));
    };
    replace(new Proxy(value, { apply }));
  },
};
