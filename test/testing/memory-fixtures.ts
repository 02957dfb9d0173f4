import { AsyncResource } from 'node:async_hooks';

// The ways in which apps keep state where the library cannot copy it. Each factory gives a test fresh state.

export function createRateCache() {
  const rates = new Map();
  return { get: (key) => rates.get(key), set: (key, rate) => void rates.set(key, rate) };
}

export function createRateHolder() {
  let currentRate;
  return { get: () => currentRate, set: (rate) => void (currentRate = rate) };
}

export function memoize(compute) {
  const results = new Map();
  return (key) => {
    if (!results.has(key)) results.set(key, compute(key));
    return results.get(key);
  };
}

export const pendingLines: string[] = [];
let flushTimer: NodeJS.Timeout | undefined;

export function writeLater(sql, line: string, delay: number) {
  pendingLines.push(line);
  flushTimer ??= setTimeout(() => {
    flushTimer = undefined;
    for (const pending of pendingLines.splice(0))
      sql('INSERT INTO log VALUES ($1)', [pending]).catch(() => {});
  }, delay);
}

export function dropPendingLines() {
  clearTimeout(flushTimer);
  flushTimer = undefined;
  pendingLines.length = 0;
}

const jobs: (() => Promise<void>)[] = [];
let isDraining = false;

/** Whoever finds the queue idle runs everyone's jobs, in their own async context. */
export function enqueue(job: () => unknown) {
  return new Promise((resolve, reject) => {
    jobs.push(() => Promise.resolve(job()).then(resolve, reject));
    if (!isDraining) void drain();
  });
}

export const enqueueBound = (job: () => unknown) => enqueue(AsyncResource.bind(job));

async function drain() {
  isDraining = true;
  while (jobs.length > 0) await jobs.shift()!();
  isDraining = false;
}

let invoiceNumber = 0;
export const nextInvoiceNumber = () => ++invoiceNumber;

export class Prices {
  static lastPrice = 100;
  #discounts = new Map();
  #changes = 0;
  history: number[] = [];

  discount(n: number) {
    this.#discounts.set('all', n);
  }

  count() {
    return this.#changes++;
  }

  record(n: number) {
    this.history.push(n);
  }
}

/** A lock that hands over by resolving the waiter's promise, so each holder goes on in its own async context. */
export function createLock() {
  const waiters: (() => void)[] = [];
  let isLocked = false;
  return async (work: () => unknown) => {
    if (isLocked) await new Promise<void>((resolve) => waiters.push(resolve));
    isLocked = true;
    try {
      return await work();
    } finally {
      const next = waiters.shift();
      if (next) next();
      else isLocked = false;
    }
  };
}
