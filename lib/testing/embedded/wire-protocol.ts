// The parts of PostgreSQL's wire protocol needed to relay it. A message is a type byte, then a four-byte length that
// counts itself, then a body. Only the start-up message has no type byte.

interface Message {
  readonly type: 'startup' | 'query' | 'sync' | 'flush' | 'terminate' | 'other';
  readonly bytes: Buffer;
}

const TYPES: Readonly<Record<string, Message['type']>> = {
  '\0': 'startup',
  Q: 'query',
  S: 'sync',
  H: 'flush',
  X: 'terminate',
};

function encode(type: string, body: string): Buffer {
  const bytes = Buffer.from(`${type}\0\0\0\0${body}`);
  bytes.writeInt32BE(bytes.length - 1, 1);
  return bytes;
}

export const SYNC = encode('S', '');

const READY_AND_IDLE = encode('Z', 'I');

export function simpleQuery(sql: string): Buffer {
  return encode('Q', `${sql}\0`);
}

/** Whether a server's answer leaves the session outside any transaction. */
export function endsIdle(answer: Buffer): boolean {
  return answer.subarray(-READY_AND_IDLE.length).equals(READY_AND_IDLE);
}

/** Cuts a client's bytes into messages, wherever the writes happened to split them. */
export class MessageReader {
  private rest: Buffer = Buffer.alloc(0);

  read(chunk: Buffer): Message[] {
    this.rest = this.rest.length === 0 ? chunk : Buffer.concat([this.rest, chunk]);
    const messages: Message[] = [];
    while (this.rest.length >= 5) {
      const type = TYPES[this.rest.toString('latin1', 0, 1)] ?? 'other';
      const size = type === 'startup' ? this.rest.readInt32BE(0) : this.rest.readInt32BE(1) + 1;
      if (this.rest.length < size) break;
      messages.push({ type, bytes: this.rest.subarray(0, size) });
      this.rest = this.rest.subarray(size);
    }
    return messages;
  }
}
