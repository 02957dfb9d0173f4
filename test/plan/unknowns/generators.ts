import { createId } from '@paralleldrive/cuid2';
import { nanoid } from 'nanoid';
import { randomBytes, randomInt, randomUUID } from 'node:crypto';
import { ulid } from 'ulid';

let sequence = 0n;

/** Ways to make up a key. */
export const KEYS = {
  nanoid: () => nanoid(),
  cuid2: () => createId(),
  ULID: () => ulid(),
  snowflake: () => String(((BigInt(Date.now()) - 1_420_070_400_000n) << 22n) | (sequence++ % 4096n)),
  UUID: () => randomUUID(),
  'prefixed UUID': () => `wrd_${randomUUID()}`,
  'prefixed nanoid': () => `usr_${nanoid()}`,
  'prefixed ULID': () => `usr_${ulid()}`,
  hex: () => randomBytes(16).toString('hex'),
  base64url: () => randomBytes(32).toString('base64url'),
  base64: () => randomBytes(32).toString('base64'),
  'time and number': () => `${Date.now()}-${randomInt(1e4, 1e9)}`,
};
