import { setImmediate } from 'node:timers/promises';
import type { PGlite } from '@electric-sql/pglite';
import { endsIdle, simpleQuery, SYNC } from './wire-protocol.js';

/**
 * Shares PGlite's only session among connections as a transaction pooler would: a connection keeps it
 * until its transaction ends, and the others wait their turn.
 */
export class PGliteSession {
  private readonly connections = new Set<object>();
  private holder?: { readonly connection: object; readonly release: () => void };
  private lastTurn: Promise<void> = Promise.resolve();

  constructor(private readonly pglite: PGlite) {}

  /** Sends whole protocol messages and gives the answer. A connection makes one call at a time. */
  async exchange(connection: object, messages: Buffer): Promise<Buffer> {
    await this.acquire(connection);
    this.connections.add(connection);
    // PGlite computes synchronously. Without this pause a run of queries would starve timers and requests.
    await setImmediate();
    const answer = await this.send(messages);
    if (endsIdle(answer)) this.release();
    return answer;
  }

  /** Does what a server does when a client leaves: its transaction and session state are gone. */
  async disconnect(connection: object): Promise<void> {
    if (!this.connections.delete(connection)) return;
    if (this.holder?.connection !== connection && this.connections.size > 0) return;
    await this.acquire(connection);
    try {
      if (this.pglite.closed) return;
      // A pipeline cut short by an error ignores everything until its Sync, the first ROLLBACK included.
      await this.send(Buffer.concat([simpleQuery('ROLLBACK'), SYNC, simpleQuery('ROLLBACK')]));
      if (this.connections.size === 0) await this.send(simpleQuery('DISCARD ALL'));
    } finally {
      this.release();
    }
  }

  async close(): Promise<void> {
    if (!this.pglite.closed) await this.pglite.close();
  }

  private async acquire(connection: object): Promise<void> {
    if (this.holder?.connection === connection) return;
    const previous = this.lastTurn;
    let release!: () => void;
    this.lastTurn = new Promise((resolve) => (release = resolve));
    await previous;
    this.holder = { connection, release };
  }

  private release(): void {
    this.holder?.release();
    this.holder = undefined;
  }

  private async send(messages: Buffer): Promise<Buffer> {
    if (!this.pglite.ready) throw new Error('The embedded database is closed.');
    const chunks: Buffer[] = [];
    await this.pglite.execProtocolRawStream(messages, {
      syncToFs: false,
      // The chunk is a view of WebAssembly memory that the next one overwrites, so it is copied.
      onRawData: (chunk) => chunks.push(Buffer.from(chunk)),
    });
    return Buffer.concat(chunks);
  }
}
