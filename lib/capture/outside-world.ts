import type { InlineCalls } from './inline-calls.js';

/** How one run deals with the calls that it cannot defer. */
export interface OutsideWorld {
  readonly inline: InlineCalls;
}
