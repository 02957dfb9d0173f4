import type { Observable, Subscriber, Subscription } from 'rxjs';
import { currentScope } from '../../scope/context.js';
import type { Scope } from '../../scope/scope.js';
import { isRecovering, noteSubscription, subscribeAndJudge } from './stateless-streams.js';

type Stream = Observable<unknown>;
type Listener = Subscriber<unknown>;

/** One subscription to a saga: the app's shared one, or a run's own. */
interface Instance {
  readonly scope: Scope | undefined;
  /** The listeners at the head of the stream. Any other was opened by one event, to wait for a later one. */
  readonly roots: Set<Listener>;
}

/**
 * Gives each event to the right subscription of one saga. A saga that treats each event by itself is subscribed anew
 * for a run, so its work is in the plan, and neither its queue nor its failure is shared. Whatever remembers events
 * across requests gets a run's events only after the commit.
 */
export class SagaRouter {
  readonly #Observable: typeof Observable;
  readonly #stream: Stream;
  readonly #shared: Instance = { scope: undefined, roots: new Set() };
  readonly #listeners = new Map<Listener, Instance>();
  /** By scope, and by the subscriber at the end of the stream. */
  readonly #instances = new WeakMap<object, Instance>();
  #rootCount = Infinity;
  #isStateless = false;
  #isProbing = false;

  /** `attach` subscribes to a stream as Nest does, executing the commands that it emits. */
  constructor(
    bus: Stream,
    private readonly saga: Readonly<{ name: string; make: (events: Stream) => Stream }>,
    private readonly attach: (stream: Stream) => Subscription,
  ) {
    // Nest checks the stream's class, and may have its own copy of RxJS.
    this.#Observable = bus.constructor as typeof Observable;
    const listen = (listener: Listener): void => {
      noteSubscription(listen);
      this.#listen(listener);
    };
    this.#stream = saga.make(new this.#Observable(listen));
    // Nest refuses a saga that returns anything else.
    if (!(this.#stream instanceof this.#Observable)) attach(this.#stream);
  }

  /** Makes the shared subscription. */
  start(): Subscription {
    const subscription = this.attach(
      new this.#Observable((end) => {
        this.#instances.set(end, this.#shared);
        this.#isStateless = subscribeAndJudge(this.#stream, end);
      }),
    );
    this.#rootCount = this.#shared.roots.size;
    this.#isStateless &&= this.#hasNoOtherSource();
    return subscription;
  }

  publish(event: unknown): void {
    const scope = currentScope();
    if (!scope) return send(event, this.#select(isReal));
    if (scope.closed) return void scope.late('An event', () => this.publish(event)).catch(() => undefined);

    if (this.#isStateless && this.#shared.roots.size > 0 && !this.#instances.has(scope))
      this.#startFor(scope);
    const remembering = this.#select(
      (instance, listener) =>
        isReal(instance, listener) && !(this.#isStateless && instance.roots.has(listener)),
    );
    send(
      event,
      this.#select((instance) => instance.scope === scope),
    );
    if (remembering.length === 0) return;
    const message = `The saga ${this.saga.name} may combine events of several requests, so it gets this operation's events after the commit. What it then does is not in this plan.`;
    scope.findings.assume('saga', message);
    scope.withhold(() => send(event, remembering));
  }

  #startFor(scope: Scope): void {
    const instance: Instance = { scope, roots: new Set() };
    this.#instances.set(scope, instance);
    const subscription = this.attach(
      new this.#Observable((end) => {
        this.#instances.set(end, instance);
        return this.#stream.subscribe(end);
      }),
    );
    // After a commit, the work that the run's events have started goes on, as it would after a direct call.
    const finish = (): void =>
      scope.committed ? instance.roots.forEach((root) => root.complete()) : subscription.unsubscribe();
    scope.cleanUps.push(() => scope.enter(finish));
  }

  #listen(listener: Listener): void {
    if (this.#isProbing) return listener.complete();
    const instance = this.#instanceOf(listener);
    // After an error, retry() and catchError() subscribe to the head again.
    if (instance.scope?.committed && isRecovering()) return listener.complete();
    if (!instance.scope?.committed && instance.roots.size < this.#rootCount) instance.roots.add(listener);
    this.#listeners.set(listener, instance);
    listener.add(() => {
      this.#listeners.delete(listener);
      instance.roots.delete(listener);
    });
  }

  #instanceOf(listener: Listener): Instance {
    for (let at: object | undefined = listener; at; at = (at as { destination?: object }).destination)
      if (this.#instances.has(at)) return this.#instances.get(at)!;
    return this.#instances.get(currentScope() ?? this) ?? this.#shared;
  }

  /** A stream that also has a timer or values of its own would repeat them for every run. */
  #hasNoOtherSource(): boolean {
    let [hasEmitted, hasCompleted] = [false, false];
    this.#isProbing = true;
    const observer = { next: () => (hasEmitted = true), complete: () => (hasCompleted = true), error() {} };
    this.#stream.subscribe(observer).unsubscribe();
    this.#isProbing = false;
    return hasCompleted && !hasEmitted;
  }

  #select(test: (instance: Instance, listener: Listener) => boolean): Listener[] {
    return [...this.#listeners].flatMap(([listener, instance]) =>
      test(instance, listener) ? [listener] : [],
    );
  }
}

/** Whether a listener takes the events of direct calls. */
function isReal({ scope, roots }: Instance, listener: Listener): boolean {
  return !scope || (scope.committed && !roots.has(listener));
}

function send(event: unknown, listeners: readonly Listener[]): void {
  for (const listener of listeners) listener.next(event);
}
