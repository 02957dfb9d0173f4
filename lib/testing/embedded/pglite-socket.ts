import { Duplex } from 'node:stream';
import type { PGliteSession } from './pglite-session.js';
import { MessageReader } from './wire-protocol.js';

type Done = (error?: Error | null) => void;

/** Stands in for the TCP socket of one `pg` client. */
export class PGliteSocket extends Duplex {
  private readonly reader = new MessageReader();
  private pipeline: Buffer[] = [];
  private inFlight: Promise<void> = Promise.resolve();

  constructor(private readonly session: PGliteSession) {
    super();
  }

  connect(): this {
    process.nextTick(() => this.emit('connect'));
    return this;
  }

  // `pg` tunes its socket with these four.
  setNoDelay(): void {}
  setKeepAlive(): void {}
  ref(): void {}
  unref(): void {}

  override _read(): void {}

  override _write(chunk: Buffer, _encoding: BufferEncoding, done: Done): void {
    this.inFlight = this.forward(chunk).then(() => done(), done);
  }

  override _final(done: Done): void {
    this.push(null);
    done();
  }

  override _destroy(error: Error | null, done: Done): void {
    this.inFlight.then(() => this.session.disconnect(this)).then(() => done(error), done);
  }

  /** PGlite cannot wait for more input, so it gets a pipeline only once the client asks for an answer. */
  private async forward(chunk: Buffer): Promise<void> {
    for (const { type, bytes } of this.reader.read(chunk)) {
      if (type === 'terminate' || this.destroyed) return this.session.disconnect(this);
      this.pipeline.push(bytes);
      if (type === 'other') continue;

      const messages = Buffer.concat(this.pipeline);
      this.pipeline = [];
      const answer = await this.session.exchange(this, messages);
      if (answer.length > 0) this.push(answer);
    }
  }
}
