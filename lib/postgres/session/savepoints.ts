import type { Connection } from '../wire/connection.js';
import { databaseError } from '../wire/errors.js';

interface Frame {
  /** The app's name for it. Its transaction, the first frame, has none. */
  readonly name: string | undefined;
  readonly undo: () => void;
}

/** The app's transaction and its savepoints, as savepoints of the run's one real transaction. */
export class Savepoints {
  readonly #frames: Frame[] = [];

  constructor(
    private readonly connection: Connection,
    /** Returns a function that restores the run's in-memory state to the moment of the call. */
    private readonly checkpoint: () => () => void,
  ) {}

  get depth(): number {
    return this.#frames.length;
  }

  /** Returns the new frame's level. */
  push(name?: string): number {
    this.connection.defer(`SAVEPOINT plannable_${this.depth}`);
    return this.#frames.push({ name, undo: this.checkpoint() }) - 1;
  }

  /** The level of the savepoint with this name in the innermost transaction. */
  levelOf(name: string): number {
    const level = this.#frames.findLastIndex((frame) => frame.name === name || frame.name === undefined);
    if (this.#frames[level]?.name !== name)
      throw databaseError('3B001', `savepoint "${name}" does not exist`);
    return level;
  }

  release(level: number): void {
    this.connection.defer(`RELEASE plannable_${level}`);
    this.#frames.length = level;
  }

  rollbackTo(level: number): void {
    this.connection.defer(`ROLLBACK TO plannable_${level}`);
    this.#frames.length = level + 1;
    this.#frames[level]!.undo();
  }
}
