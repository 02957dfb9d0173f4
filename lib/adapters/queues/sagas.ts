import type { Observable, Subject, Subscription } from 'rxjs';
import { defines, type Adapter } from '../adapter.js';
import { patch } from '../patch.js';
import { SagaRouter } from './saga-router.js';

type Saga = (events: Observable<unknown>) => Observable<unknown>;

interface EventBus {
  readonly subject$: Subject<unknown>;
  readonly subscriptions: Subscription[];
}

/** The `EventBus` of @nestjs/cqrs, which registers its sagas after the adapters are installed. */
export const sagas: Adapter = {
  recognizes: (candidate) => defines(candidate, 'registerSaga', 'registerSagas', 'publishAll'),

  install(prototype) {
    patch<(this: EventBus, saga: Saga) => void>(prototype, 'registerSaga', function (register, saga) {
      if (typeof saga !== 'function') return register.call(this, saga);
      const { name } = saga;
      const attach = (stream: Observable<unknown>): Subscription => {
        const named = Object.defineProperty(() => stream, 'name', { value: name });
        register.call(this, named);
        return this.subscriptions.pop()!;
      };
      const events = this.subject$.asObservable();
      const router = new SagaRouter(events, { name, make: saga }, attach);
      const shared = router.start();
      this.subscriptions.push(
        shared,
        events.subscribe((event) => router.publish(event)),
      );
    });
  },
};
