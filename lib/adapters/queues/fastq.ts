// A fastq queue is a closure, often in a module variable. All that queues share is the class of the pooled records
// that hold their jobs, which fastq does not export.
import { defines, type Adapter } from '../adapter.js';
import { watchTasks, type Task } from './fastq-tasks.js';

interface Queue {
  paused: boolean;
  drain: () => void;
  saturated: () => void;
  push(value: unknown): unknown;
  length(): number;
  kill(): void;
}

type CreateQueue = (worker: () => void, concurrency: number) => Queue;

/** Milliseconds between looks at a queue that still has jobs from start-up waiting. */
const RETRY_INTERVAL = 20;

/** Ends the search in a queue that only looks like fastq's. */
const LARGEST_POOL = 100_000;

/** The package's export, which is shown as its `prototype`. A queue made for the purpose leads to the class. */
export const fastqModule: Adapter<{ constructor: unknown }> = {
  recognizes(candidate) {
    const create: unknown = Object.getOwnPropertyDescriptor(candidate, 'constructor')?.value;
    return typeof create === 'function' && defines(create, 'promise') && create.name === 'fastqueue';
  },
  install: ({ constructor }) => watchQueue((constructor as CreateQueue)(() => {}, 1)),
};

/** One queue. It leads to the class in a bundle too. */
export const fastqQueue: Adapter<Queue> = {
  recognizes: (candidate) => defines(candidate, 'push', 'unshift', 'getQueue', 'kill', 'killAndDrain'),
  install: watchQueue,
};

/** Uses up the queue's pooled records on jobs that never start, so that only watched ones are left. */
function watchQueue(queue: Queue): void {
  if (queue.length() > 0) return void setTimeout(watchQueue, RETRY_INTERVAL, queue).unref();
  const { paused, drain, saturated } = queue;
  Object.assign(queue, { paused: true, saturated: () => {} });
  try {
    const task = nextTaskMadeBy(() => queue.push(undefined));
    if (task) watchTasks(task);
  } finally {
    queue.kill();
    Object.assign(queue, { paused, drain, saturated });
  }
}

/** Repeats `push` until fastq makes a record. Its constructor assigns `worked`, which an inherited setter sees. */
function nextTaskMadeBy(push: () => void): Task | undefined {
  const made: Task[] = [];
  Reflect.defineProperty(Object.prototype, 'worked', {
    configurable: true,
    set(this: Task, value: unknown) {
      made.push(Object.defineProperty(this, 'worked', { value, writable: true, enumerable: true }));
    },
  });
  try {
    for (let tries = 0; made.length === 0 && tries < LARGEST_POOL; tries++) push();
  } finally {
    Reflect.deleteProperty(Object.prototype, 'worked');
  }
  return made[0];
}
