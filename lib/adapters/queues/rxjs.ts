import { catchError, defer, EMPTY, finalize, map, Observable, throwError, type ObservableInput } from 'rxjs';
import { currentScope } from '../../scope/context.js';
import { isCausedByRefusal } from '../../scope/refusal-cause.js';
import type { Scope } from '../../scope/scope.js';
import { defines } from '../adapter.js';
import optionalPackages from '../packages/optional-packages.cjs';
import { patch } from '../patch.js';
import { SubmittedJob } from './submitted-job.js';

type Project = (value: unknown, index: number) => ObservableInput<unknown>;
type Merge = (
  source: Observable<unknown>,
  subscriber: unknown,
  project: Project,
  concurrent: number,
  ...rest: unknown[]
) => unknown;

interface Queued {
  readonly value: unknown;
  readonly job: SubmittedJob;
  readonly scope: Scope | undefined;
}

/**
 * `concatMap`, and `mergeMap` with a limit, make a queue of a `Subject` that requests share. A pipeline cannot be
 * changed once it is subscribed to, so this must be called before the app's providers are made.
 */
export function bindQueuedValues(): void {
  const operators = optionalPackages.load('rxjs/internal/operators/mergeInternals');
  if (!operators || !defines(operators, 'mergeInternals')) return;
  patch<Merge>(operators, 'mergeInternals', (merge, source, subscriber, project, concurrent, ...rest) => {
    const [, isExpand] = rest;
    if (concurrent === Infinity || isExpand || currentScope())
      return merge(source, subscriber, project, concurrent, ...rest);
    const queued = source.pipe(
      map((value): Queued => ({ value, job: new SubmittedJob(), scope: currentScope() })),
    );
    return merge(
      queued,
      subscriber,
      (each, index) => startJob(each as Queued, project, index),
      concurrent,
      ...rest,
    );
  });
}

function startJob({ value, job, scope }: Queued, project: Project, index: number): Observable<unknown> {
  const results = defer(() => project(value, index)).pipe(
    // An error would end the pipeline for every request.
    catchError((error: unknown) =>
      scope?.mode === 'preview' || isCausedByRefusal(error) ? EMPTY : throwError(() => error),
    ),
    finalize(job.bindLast(() => {})),
  );
  return new Observable((subscriber) => job.bind(() => results.subscribe(subscriber))());
}
