import type { EventEmitter } from 'node:events';
import { isCausedByRefusal } from '../scope/refusal-cause.js';
import { patch } from './patch.js';

type Emit = (this: EventEmitter, ...args: unknown[]) => boolean;

/** Keeps a class's instances from throwing a refusal that has no `error` listener. It is on the plan or in the log. */
export function ignoreUnheardRefusals(prototype: object): void {
  patch<Emit>(prototype, 'emit', function (emit, ...args) {
    const unheard = args[0] === 'error' && this.listenerCount('error') === 0;
    return unheard && isCausedByRefusal(args[1]) ? false : emit.apply(this, args);
  });
}
