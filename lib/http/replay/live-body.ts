import type { IncomingMessage } from 'node:http';
import type { Writable } from 'node:stream';
import { limitExceeded, type Limits } from '../../plan/limits.js';
import { refusal, type PlanError } from '../../plan/problem.js';
import type { StreamedBody } from './loopback.js';

/**
 * The body of a request for a plan. It goes into the replay only as fast as the app reads it, so the app's own size
 * limit and refusals act as they do in a direct call. What the app reads is kept, to be stored with the plan.
 */
export class LiveBody implements StreamedBody {
  onChunk?: () => void;
  /** `following` the app's reads, `gathering` the rest without waiting for the app, or `dropping` the rest. */
  #mode: 'following' | 'gathering' | 'dropping' = 'following';
  #kept: Buffer[] = [];
  #wake = (): void => {};
  #written: Promise<void> = Promise.resolve();

  private constructor(
    readonly length: number | undefined,
    private readonly chunks: AsyncIterator<Buffer>,
    private readonly limits: Limits,
    private readonly first?: IteratorResult<Buffer>,
  ) {}

  /** Throws if the request's headers show that its body cannot be previewed. */
  static async of(request: IncomingMessage, limits: Limits): Promise<LiveBody> {
    assertSupported(request);
    const announced = request.headers['content-length'];
    if (Number(announced) > limits.body) throw tooLarge(limits);
    const chunks = request.iterator({ destroyOnReturn: false }) as AsyncIterator<Buffer>;
    if (announced !== undefined) return new LiveBody(Number(announced), chunks, limits);
    // Over HTTP/2, only reading tells a request with no body from one whose length is not known.
    const first = await chunks.next();
    return new LiveBody(first.done ? 0 : undefined, chunks, limits, first);
  }

  writeTo(replayed: Writable, isDiscarded: () => boolean): void {
    replayed.on('drain', () => this.#wake());
    this.#written = this.#pump(replayed, isDiscarded);
    this.#written.catch((error: unknown) => replayed.destroy(error as Error));
  }

  /** Waits for the end of the body, part of which a handler may have yet to read, and gives all that was kept. */
  async whole(): Promise<readonly Buffer[]> {
    this.#switchTo('gathering');
    await this.#written;
    return this.#kept;
  }

  /** Drops whatever is still to come, so that the client can finish sending and read its answer. */
  close(): void {
    this.#kept = [];
    this.#switchTo('dropping');
  }

  #switchTo(mode: 'gathering' | 'dropping'): void {
    this.#mode = mode;
    this.#wake();
  }

  async #pump(replayed: Writable, isDiscarded: () => boolean): Promise<void> {
    let [size, keeps] = [0, true];
    for (let next = this.first ?? (await this.chunks.next()); !next.done; next = await this.chunks.next()) {
      if (this.#mode === 'dropping') continue;
      size += next.value.length;
      if (size > this.limits.body) {
        await this.chunks.return?.();
        throw tooLarge(this.limits);
      }
      this.onChunk?.();
      keeps &&= !isDiscarded();
      if (keeps) this.#kept.push(next.value);
      if (!replayed.write(next.value) && this.#mode === 'following')
        await new Promise<void>((resolve) => (this.#wake = resolve));
    }
    if (this.#mode !== 'dropping') replayed.end();
  }
}

function assertSupported(request: IncomingMessage): void {
  if (request.readableDidRead) {
    const repair = 'Remove the body parser that stands in front of the Nest app, or add it with app.use().';
    throw refusal('unsupported_body', 'The body was read before it reached Nest.', repair);
  }
}

function tooLarge(limits: Limits): PlanError {
  const { message, repair } = limitExceeded(limits, 'body');
  return refusal('body_too_large', message, repair);
}
