import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from 'node:crypto';
import { brotliCompressSync, brotliDecompressSync, constants } from 'node:zlib';
import { bytesOf } from '../wire/bytea.js';

/** The formats of a sealed value: JSON, and JSON that is compressed with Brotli. */
const [PLAIN, COMPRESSED] = [1, 2];
/** Lengths in bytes. */
const [KEY_ID, SALT, IV, TAG] = [4, 16, 12, 16];
const HEADER = 1 + KEY_ID + SALT + IV;

interface Key {
  readonly id: Buffer;
  readonly encryption: Buffer;
  readonly digest: Buffer;
}

/** Encrypts and digests with the newest secret, and decrypts with whichever one sealed the data. */
export class Keyring {
  readonly #keys: readonly Key[];

  constructor(secrets: readonly string[]) {
    this.#keys = secrets.map((secret) => {
      const derive = (purpose: string, length: number): Buffer =>
        Buffer.from(hkdfSync('sha256', secret, 'nestjs-plannable', purpose, length));
      return { id: derive('id', KEY_ID), encryption: derive('encryption', 32), digest: derive('digest', 32) };
    });
  }

  get keyIds(): string[] {
    return this.#keys.map(({ id }) => id.toString('hex'));
  }

  get olderKeyIds(): string[] {
    const [newest, ...older] = this.keyIds;
    return older.filter((id) => id !== newest);
  }

  readonly digest = (text: string): string => digestWith(this.#keys[0]!, text);

  /** The text's digest under each secret, newest first, to find a value that was stored under any of them. */
  digests(text: string): string[] {
    return this.#keys.map((key) => digestWith(key, text));
  }

  /**
   * Encrypts data as JSON. The layout is: format byte, key id, salt, nonce, AES-256-GCM ciphertext, tag. `place`, such
   * as `<plan id>/record`, must be given again to open it, so a value copied to another row is useless.
   */
  seal(place: string, data: unknown): Buffer {
    return this.#encrypt(place, PLAIN, JSON.stringify(data));
  }

  /** Like `seal`, but smaller and slower. The size tells something of the content, so it is for redacted data only. */
  sealCompressed(place: string, data: unknown): Buffer {
    const params = { [constants.BROTLI_PARAM_QUALITY]: 5 };
    return this.#encrypt(place, COMPRESSED, brotliCompressSync(JSON.stringify(data), { params }));
  }

  /** The same value in the same format, under the newest secret. Undefined if it is damaged or cannot be opened. */
  reseal(place: string, bytea: string): Buffer | undefined {
    try {
      const opened = this.#decrypt(place, bytea);
      return opened && this.#encrypt(place, opened.format, opened.content);
    } catch {
      return undefined;
    }
  }

  /** Seals one part of a record. Returns the id and the sealed part, as `$1` and `$2` for a statement that stores it. */
  sealPart(id: string, part: string, data: unknown): [id: string, sealed: Buffer] {
    return [id, this.seal(`${id}/${part}`, data)];
  }

  /** Decrypts a `bytea` in text form. Undefined if there is no value, or if none of the secrets sealed it. */
  open<T>(place: string, bytea: string | null | undefined): T | undefined {
    const opened = bytea ? this.#decrypt(place, bytea) : undefined;
    if (!opened) return undefined;
    const json = opened.format === COMPRESSED ? brotliDecompressSync(opened.content) : opened.content;
    return JSON.parse(json.toString()) as T;
  }

  /** Like `open`, but gives undefined for a damaged value too, so that one bad row cannot stop a sweep. */
  tryOpen<T>(place: string, bytea: string | null | undefined): T | undefined {
    try {
      return this.open(place, bytea);
    } catch {
      return undefined;
    }
  }

  #encrypt(place: string, format: number, content: string | Buffer): Buffer {
    const key = this.#keys[0]!;
    const header = Buffer.concat([Buffer.of(format), key.id, randomBytes(SALT + IV)]);
    const cipher = createCipheriv('aes-256-gcm', ...cipherInputs(key, header)).setAAD(Buffer.from(place));
    return Buffer.concat([header, cipher.update(content), cipher.final(), cipher.getAuthTag()]);
  }

  #decrypt(place: string, bytea: string): { format: number; content: Buffer } | undefined {
    const sealed = bytesOf(bytea);
    const [format] = sealed;
    const key = this.#keys.find(({ id }) => id.equals(sealed.subarray(1, 1 + KEY_ID)));
    if (!key || (format !== PLAIN && format !== COMPRESSED)) return undefined;
    const decipher = createDecipheriv('aes-256-gcm', ...cipherInputs(key, sealed), { authTagLength: TAG });
    decipher.setAAD(Buffer.from(place)).setAuthTag(sealed.subarray(-TAG));
    return {
      format,
      content: Buffer.concat([decipher.update(sealed.subarray(HEADER, -TAG)), decipher.final()]),
    };
  }
}

/** SQL for the id of the key that sealed a column's value. */
export function keyIdOf(column: string): string {
  return `encode(substring(${column} FROM 2 FOR ${KEY_ID}), 'hex')`;
}

/** Each message gets a key of its own, since one key is safe for only 2^32 random nonces. */
function cipherInputs({ encryption }: Key, header: Buffer): [key: Buffer, nonce: Buffer] {
  const salt = header.subarray(1 + KEY_ID, HEADER - IV);
  return [createHmac('sha256', encryption).update(salt).digest(), header.subarray(HEADER - IV, HEADER)];
}

function digestWith({ digest }: Key, text: string): string {
  return createHmac('sha256', digest).update(text).digest('hex').slice(0, 32);
}
