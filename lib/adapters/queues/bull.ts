import { Blocker } from '../../plan/issue.js';
import { currentContext, outsideScope } from '../../scope/context.js';
import { wrapEffect } from '../../scope/effect.js';
import type { Scope } from '../../scope/scope.js';
import { defines, type Adapter } from '../adapter.js';
import { patch } from '../patch.js';
import { additionsOf, isBullMqQueue, isBullQueue, isFlowProducer } from './bull-additions.js';
import { snapshotOf } from './bull-arguments.js';
import { connectionOpenedBy, isBackend } from './bull-connections.js';
import { SubmittedJob, type Callable } from './submitted-job.js';

/** Methods that send nothing, or only hand out a client. */
const LOCAL =
  /^(_.*|constructor|emit|on|off|once|to[A-Z].*|asJSON.*|.*[fF]romJSON|(base64|client)Name|lockKey|multi|trace|discard|isDiscarded|isRunning|getBackend|createBackend|validateOptions)$/;
const CONNECTS = /^(isReady|waitUntilReady)$/;
const CLOSES = /^(close|disconnect)$/;
const READS =
  /^(get(?!NextJob)[A-Z].*|is[A-Z].*|count|fromId|finished|waitUntilFinished|exportPrometheusMetrics)$/;

const ASSUMPTION =
  "What was read from a job queue is not checked again, and leaves out this operation's own jobs.";
const REPAIR =
  "Move the call into a provider's method that has @Effect() and takes ids, not jobs, such as: " +
  '@Effect() async removeJob(id: string): Promise<void> { await (await this.queue.getJob(id))?.remove(); }';

/** BullMQ's backend has methods of the same names, and a queue calls it while it is being made. */
const isJob = (prototype: object): boolean =>
  defines(prototype, 'getState', 'moveToFailed', 'promote') && !isBackend(prototype);
const isGetters = (prototype: object): boolean => defines(prototype, 'getJobCounts', 'getJobs', 'getJobLogs');
const isQueueBase = (prototype: object): boolean => defines(prototype, 'checkConnectionError', 'disconnect');
const isWorker = (prototype: object): boolean => defines(prototype, 'getNextJob', 'processJob', 'pause');

/** Bull's and BullMQ's queues, flow producers, workers and jobs. A method that is not known to be harmless is stopped. */
export const bull: Adapter = {
  recognizes: (candidate) =>
    [isBullQueue, isBullMqQueue, isFlowProducer, isQueueBase, isGetters, isWorker, isJob].some((is) =>
      is(candidate),
    ),

  install(prototype) {
    // The other methods of BullMQ's base class send nothing, and its constructor calls some.
    if (isQueueBase(prototype))
      return guardMethods(prototype, 'queue', (name) => CONNECTS.test(name) || CLOSES.test(name));
    guardMethods(prototype, isJob(prototype) ? 'job' : 'queue');
    if (isJob(prototype)) return guardMethods(prototype.constructor, 'Job');
    // No provider holds a job, so in a bundle only the queue leads to its class.
    const job: unknown = Reflect.get(prototype, 'Job') ?? Reflect.get(prototype.constructor, 'Job');
    if (typeof job === 'function' && isJob(job.prototype as object)) bull.install(job.prototype as object);
  },
};

function guardMethods(holder: object, label: string, isGuarded = (name: string) => !LOCAL.test(name)): void {
  const names = Object.getOwnPropertyNames(holder).filter((name) => defines(holder, name) && isGuarded(name));
  for (const name of names) {
    patch<Callable<object>>(holder, name, function (original, ...args) {
      const { scope, outbound } = currentContext() ?? {};
      const call = (): unknown => original.apply(this, args);
      // Bull's job.progress() is a getter when it has no argument.
      if (!scope || outbound === 'inline' || (name === 'progress' && args[0] === undefined)) return call();
      if (CONNECTS.test(name)) return read(call);
      const own = CLOSES.test(name) && connectionOpenedBy(scope, this);
      if (own) return own.close(call);
      if (READS.test(name)) {
        if (!outbound) scope.findings.assume('job-queue', ASSUMPTION);
        return read(call);
      }
      const type = additionsOf(this)[name]?.type;
      if (!type) return stop(scope, `${label}.${name}()`, call);
      // A queue that is a provider has durable effects in front of these methods. The outbox cannot find any other.
      const effect = { type, method: name, irreversible: true, durable: false, serializes: true };
      return wrapEffect(original, { ...effect, returns: 'promise' }).apply(this, snapshotOf(args));
    });
  }
}

/** Many reads are Lua scripts, which a Redis client would stop in a run. */
function read(call: () => unknown): unknown {
  const result = outsideScope(call);
  return typeof (result as PromiseLike<unknown> | undefined)?.then === 'function'
    ? new SubmittedJob().until(() => result)
    : result;
}

function stop(scope: Scope, label: string, call: () => unknown): Promise<unknown> {
  if (scope.closed) return scope.late(`A call of ${label}`, call);
  const message = `The handler changes a job queue with ${label}, outside an effect. Nothing was sent.`;
  return Promise.reject(scope.findings.refuse(new Blocker('undeclared_effect', message, REPAIR)));
}
