// An RxJS operator is an anonymous closure, and all that tells one from another is the place where it subscribes to
// its source. So a stream is judged by the call stack of that subscription, which works in a minified bundle too.
import * as rx from 'rxjs';

type Stream = rx.Observable<unknown>;

/** Streams made of the operators that treat each value by itself. Any other may remember earlier values. */
const statelessExamples = (source: Stream): Stream[] => [
  source.pipe(rx.map(String), rx.filter(Boolean), rx.tap({}), rx.ignoreElements()),
  source.pipe(rx.concatMap(() => rx.EMPTY)),
  source.pipe(rx.catchError(() => rx.EMPTY)),
  source.pipe(rx.retry(1), rx.takeUntil(rx.NEVER), rx.finalize(String), rx.observeOn(rx.queueScheduler)),
  source.pipe(rx.mergeWith(source)),
  rx.defer(() => source),
];

/** Set while `subscriptionSites` runs. */
let recording: { readonly sites: Set<string>; readonly depth: number } | undefined;
let errorSite: string | undefined;
let statelessSites: ReadonlySet<string> | undefined;

/** A source calls this from its subscriber function, which it passes. */
export function noteSubscription(subscriberFunction: (...args: never[]) => unknown): void {
  if (!recording) return;
  for (const site of stackBelow(subscriberFunction).slice(0, -recording.depth)) recording.sites.add(site);
}

/** Subscribes to a stream, and tells whether only stateless operators lie between it and its noted sources. */
export function subscribeAndJudge(stream: Stream, subscriber: rx.Subscriber<unknown>): boolean {
  const known = (statelessSites ??= learnStatelessSites());
  const sites = subscriptionSites(stream, subscriber);
  return sites.length > 0 && sites.every((site) => known.has(site));
}

/** Whether the running code was called by a stream's handling of an error, as when `retry()` subscribes again. */
export function isRecovering(): boolean {
  errorSite ??= learnErrorSite();
  return stackBelow(isRecovering).includes(errorSite);
}

function learnErrorSite(): string {
  let site = '';
  const note = (): Stream => {
    // The first frame is catchError's own. The next is the subscriber's, which every operator shares.
    site = stackBelow(note)[1]!;
    return rx.EMPTY;
  };
  rx.throwError(() => undefined)
    .pipe(rx.catchError(note))
    .subscribe();
  return site;
}

function learnStatelessSites(): Set<string> {
  const source = new rx.Observable(function subscribe(subscriber) {
    noteSubscription(subscribe);
    subscriber.complete();
  });
  return new Set(statelessExamples(source).flatMap((example) => subscriptionSites(example, {})));
}

function subscriptionSites(stream: Stream, observer: Partial<rx.Observer<unknown>>): string[] {
  const sites = new Set<string>();
  recording = { sites, depth: stackBelow(stackBelow).length };
  try {
    stream.subscribe(observer);
  } finally {
    recording = undefined;
  }
  return [...sites];
}

function stackBelow(top: (...args: never[]) => unknown): string[] {
  const [limit, prepare] = [Error.stackTraceLimit, Reflect.get(Error, 'prepareStackTrace') as unknown];
  const holder = { stack: [] as NodeJS.CallSite[] };
  try {
    Object.assign(Error, {
      stackTraceLimit: Infinity,
      prepareStackTrace: (_: Error, sites: unknown) => sites,
    });
    Error.captureStackTrace(holder, top);
    return holder.stack.map(
      (site) => `${site.getFileName()}:${site.getLineNumber()}:${site.getColumnNumber()}`,
    );
  } finally {
    Object.assign(Error, { stackTraceLimit: limit, prepareStackTrace: prepare });
  }
}
