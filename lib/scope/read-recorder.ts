import type { SourceRead } from '../plan/capture.js';
import type { LiveRead } from '../postgres/index.js';
import type { App } from './scope.js';

/** Notes what a request reads while it runs for real, and changes nothing of what it does. */
export class ReadRecorder {
  readonly reads: LiveRead[] = [];
  readonly sources: SourceRead[] = [];
  /** What was read in a way that cannot be checked later. */
  readonly unrecorded: string[] = [];

  constructor(readonly app: App) {}

  get isEmpty(): boolean {
    return this.reads.length + this.sources.length + this.unrecorded.length === 0;
  }
}
