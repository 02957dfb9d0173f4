import { Injectable, type ExecutionContext } from '@nestjs/common';
import { from, type Observable } from 'rxjs';
import type { Scope } from '../../scope/scope.js';
import type { PendingReplay } from './pending-replay.js';

/**
 * Where a replayed request waits for its run. It is a provider so that a tracer records the call: a stale or refused
 * plan reaches no other, and `@nestjs/observe` takes a request with no span for an error in the app's set-up.
 */
@Injectable()
export class ReplayGate {
  /** Gives an observable, since the span of a promise would stay open when no run comes. */
  hold(pending: PendingReplay, context: ExecutionContext): Observable<Scope> {
    return from(pending.arrive(context));
  }
}
