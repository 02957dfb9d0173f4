import { isRecord } from '../../plan/json.js';
import { prototypeChain } from '../../plan/plain-data.js';
import { defines } from '../adapter.js';

type Fields = Record<string, unknown>;

/** Milliseconds for which BullMQ remembers a delivery. The outbox's default retries span about two hours. */
const DEDUPLICATION_TIME = 86_400_000;

/** A method that adds jobs. `withKey` gives them ids, and a queue ignores an id that it has, so a repeat is harmless. */
export interface Addition {
  readonly type: string;
  readonly withKey: (args: unknown[], key: string) => unknown[];
}

export const isBullQueue = (prototype: object): boolean =>
  defines(prototype, 'add', 'process', 'getJobCounts');
export const isBullMqQueue = (prototype: object): boolean => defines(prototype, 'add', 'drain', 'obliterate');
export const isFlowProducer = (prototype: object): boolean => defines(prototype, 'add', 'addBulk', 'getFlow');

/** The methods by which this object adds jobs. There are none unless it is a queue or a flow producer. */
export function additionsOf(queue: object): Readonly<Record<string, Addition>> {
  const prototypes = [queue, ...prototypeChain(queue)];
  if (prototypes.some(isFlowProducer)) return FLOWS;
  const isBull = prototypes.some(isBullQueue);
  if (!isBull && !prototypes.some(isBullMqQueue)) return {};

  const name = String((queue as Fields).name);
  const defaults = (queue as Fields).defaultJobOptions;
  // Bull takes a job's id and its repetition from the queue's defaults too.
  const keyed = (options: unknown, key: string): object =>
    isBull ? withJobId(options, key, defaults) : withDeduplication(withJobId(options, key), key, defaults);
  return {
    add: {
      type: `job_queued:${name}`,
      // In Bull the job's name is optional.
      withKey: (args, key) =>
        isBull && typeof args[0] !== 'string'
          ? [args[0], keyed(args[1], key)]
          : [args[0], args[1], keyed(args[2], key)],
    },
    addBulk: {
      type: `jobs_queued:${name}`,
      withKey: ([jobs], key) => [
        isBull
          ? allWithIds(jobs, key)
          : (jobs as Fields[]).map((job, at) => ({ ...job, opts: keyed(job.opts, `${key}-${at}`) })),
      ],
    },
    ...(!isBull && { upsertJobScheduler: { type: `job_scheduled:${name}`, withKey: (args) => args } }),
  };
}

const FLOWS: Readonly<Record<string, Addition>> = {
  add: { type: 'flow_queued', withKey: ([flow, ...rest], key) => [withIds(flow as Fields, key), ...rest] },
  addBulk: { type: 'flows_queued', withKey: ([flows, ...rest], key) => [allWithIds(flows, key), ...rest] },
};

function allWithIds(jobs: unknown, key: string): Fields[] {
  return (jobs as Fields[]).map((job, at) => withIds(job, `${key}-${at}`));
}

function withIds(job: Fields, key: string): Fields {
  const children = Array.isArray(job.children) ? { children: allWithIds(job.children, key) } : {};
  return { ...job, ...children, opts: withJobId(job.opts, key) };
}

function withJobId(options: unknown, key: string, defaults?: unknown): object {
  const given = isRecord(options) ? options : {};
  const { repeat, jobId } = { ...(isRecord(defaults) ? defaults : {}), ...given };
  return repeat ? given : { ...given, jobId: jobId ?? key };
}

/**
 * A job's id is free again once the job is removed, as by a queue's or a worker's `removeOnComplete`. A deduplication
 * key with a time to live outlasts the job, and BullMQ sets it in the same script that adds the job. A job can have
 * only one such key, and one that has a parent can have none.
 */
function withDeduplication(options: object, key: string, defaults: unknown): object {
  const { deduplication, debounce, parent, repeat }: Fields = {
    ...(isRecord(defaults) ? defaults : {}),
    ...options,
  };
  if (deduplication || debounce || parent || repeat) return options;
  return { ...options, deduplication: { id: key, ttl: DEDUPLICATION_TIME } };
}
