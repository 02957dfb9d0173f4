import type { IncomingMessage } from 'node:http';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { announcesBody } from '../platform.js';

const READ_EVENTS = ['data', 'readable', 'end', 'close', 'error', 'aborted'];

/** As much as a socket gives at a time. */
const CHUNK = 64 * 1024;

/**
 * A body that middleware has left for an interceptor or the handler to read, as an upload is. It is served to each run
 * from memory. So a repeated run can read it again, and its events are emitted in the async context of the run that
 * reads it, where the socket's would be outside the run.
 */
export class UnreadBody {
  private constructor(
    private readonly request: IncomingMessage,
    private readonly bytes: Buffer,
  ) {}

  /** Undefined if there is no body, or middleware has begun to read it. */
  static async of(request: IncomingMessage): Promise<UnreadBody | undefined> {
    if (!announcesBody(request) || request.readableDidRead || request.readableFlowing) return undefined;
    if (request.readableEnded || request.readableEncoding) return undefined;
    return new UnreadBody(request, await buffer(request));
  }

  /** Makes the request a stream that nobody has read. */
  rewind(): void {
    const { request, bytes } = this;
    for (const event of READ_EVENTS) request.removeAllListeners(event);
    Reflect.set(request, '_readableState', Reflect.get(new Readable(), '_readableState'));
    let at = 0;
    request._read = () => void request.push(at < bytes.length ? bytes.subarray(at, (at += CHUNK)) : null);
  }
}
