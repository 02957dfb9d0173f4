import { SubmittedJob, type Callable } from './submitted-job.js';

/** fastq's record of one job. It is pooled, and used again for a later job. */
export interface Task {
  /** The next record in the queue or the pool. It is cleared just before a job that had to wait is started. */
  next: Task | null;
  /** A function of the record's queue, which is assigned when a job is submitted. */
  release: object;
  /** The callback that the worker is given. */
  worked: Callable;
}

interface WatchedTask extends Omit<Task, 'worked'> {
  worked?: Callable;
  [STATE]?: Partial<Task>;
}

// These are global, since a second copy of this package finds the class already watched.
const STATE = Symbol.for('nestjs-plannable.fastq-task');
const JOB = Symbol.for('nestjs-plannable.fastq-job');

/** The queues, by their `release`, whose worker has been found. */
const knownQueues = new WeakSet<object>();

const stateOf = (task: WatchedTask): Partial<Task> => (task[STATE] ??= {});
const jobOf = (worked: unknown): SubmittedJob | undefined =>
  typeof worked === 'function' ? (worked as { [JOB]?: SubmittedJob })[JOB] : undefined;

/** Makes each job that this record's class holds, in any queue, start and end in its submitter's context. */
export function watchTasks(task: Task): void {
  const prototype = Object.getPrototypeOf(task) as object;
  if (!Object.hasOwn(prototype, 'release')) Object.defineProperties(prototype, ACCESSORS);
  adopt(task);
}

const ACCESSORS: PropertyDescriptorMap & ThisType<WatchedTask> = {
  release: {
    get(this: WatchedTask): unknown {
      return stateOf(this).release;
    },
    set(this: WatchedTask, release: object) {
      stateOf(this).release = release;
      // The constructor assigns this too, before it makes `worked`.
      if (this.worked) submit(this, (stateOf(this).worked ??= this.worked));
    },
  },
  next: {
    get(this: WatchedTask): unknown {
      return stateOf(this).next;
    },
    set(this: WatchedTask, next: Task | null) {
      stateOf(this).next = next;
      if (next) adopt(next);
      else if (jobOf(this.worked) && !knownQueues.has(this.release)) findWorker(this.release);
    },
  },
};

/** A record that is older than the accessors has fields of its own, which hide them. */
function adopt(task: Task): void {
  if (!Object.hasOwn(task, 'release')) return;
  Object.assign(stateOf(task), { next: task.next, release: task.release });
  for (const name of ['next', 'release']) Reflect.deleteProperty(task, name);
}

function submit(task: WatchedTask, worked: Callable): void {
  const job = new SubmittedJob();
  const finish = job.bindLast(worked);
  const callback: Callable = (...args) => {
    task.worked = worked;
    return finish(...args);
  };
  task.worked = Object.assign(callback, { [JOB]: job });
}

/**
 * fastq's very next step is `worker.call(context, value, worked)`, and nothing else reveals the worker. So `call` is
 * replaced for that one step, once for each queue, and the worker is given a `call` of its own.
 */
function findWorker(queue: object): void {
  const original = Object.getOwnPropertyDescriptor(Function.prototype, 'call')!;
  function value(this: Callable, self: unknown, ...args: unknown[]): unknown {
    Reflect.defineProperty(Function.prototype, 'call', original);
    if (jobOf(args[1]) && Reflect.defineProperty(this, 'call', { value: callWorker, configurable: true }))
      knownQueues.add(queue);
    return Reflect.apply(callWorker, this, [self, ...args]);
  }
  Reflect.defineProperty(Function.prototype, 'call', { value });
}

function callWorker(this: Callable, self: unknown, ...args: unknown[]): unknown {
  return Reflect.apply(jobOf(args[1])?.bind(this) ?? this, self, args);
}
