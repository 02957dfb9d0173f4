import { namesCredential } from '../column-names.js';
import { isRecord, type Json } from '../json.js';
import { MAX_DEPTH } from '../nesting.js';
import { credentialsInText } from './credential-shapes.js';
import { HIDDEN } from './credentials.js';
import { isBlank, looksRandom } from './secret-values.js';

/** Bounds the work of searching an answer for them. */
const MAX_SECRETS = 100;
const MASK = '(hidden)';
/** A secret such as `short` or `42` may stand in a message by chance, and masking it there would give it away. */
const COMMON_TEXT = /^(\p{L}{0,8}|.{0,3})$/u;

/**
 * Hides credentials in an app's error: those that it echoes from the request, and those that have a known form. A key's
 * name is not enough here, since `{ password: 'too short' }` is a message.
 */
export class EchoedSecrets {
  readonly #secrets: readonly string[];

  constructor(request: unknown) {
    this.#secrets = secretsIn(request).toSorted((a, b) => b.length - a.length);
  }

  /** A message with a mask in place of each credential. */
  text(message: string): string {
    const echoes = this.#secrets.flatMap((secret) =>
      COMMON_TEXT.test(secret) ? [`"${secret}"`, `'${secret}'`] : [secret],
    );
    const masked = echoes.reduce((text, echo) => text.replaceAll(echo, MASK), message);
    const [credential] = credentialsInText(masked.replaceAll(MASK, '***'));
    if (credential === undefined) return masked;
    // Only the start of a long credential may be known, so the rest of the text goes with it.
    return `${masked.slice(0, Math.max(0, masked.indexOf(credential)))}${MASK}`;
  }

  value(value: Json, key = ''): Json {
    if (Array.isArray(value)) return value.map((item: Json) => this.value(item, key));
    if (isRecord(value))
      return Object.fromEntries(
        Object.entries(value).map(([name, item]) => [this.text(name), this.value(item, name)]),
      );
    if (typeof value !== 'string' && typeof value !== 'number') return value;
    const text = String(value);
    if (this.#secrets.includes(text) || (looksRandom(text) && namesCredential(key))) return HIDDEN;
    return typeof value === 'string' ? this.text(value) : value;
  }
}

/** The values that a request gives under a credential's name, at any depth. */
function secretsIn(request: unknown): string[] {
  const [secrets, seen] = [new Set<string>(), new Set<unknown>()];
  const visit = (value: unknown, isSecret: boolean, depth: number): void => {
    if (isSecret && (typeof value === 'string' || typeof value === 'number')) {
      // A header's credential may be echoed without its scheme or its cookie's name.
      const parts = String(value).split(/[ ;=]/).filter(looksRandom);
      for (const text of [String(value), ...parts]) if (!isBlank(text)) secrets.add(text);
    }
    if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return;
    if (seen.has(value) || depth > MAX_DEPTH) return;
    seen.add(value);
    for (const [key, item] of Object.entries(value)) visit(item, isSecret || namesCredential(key), depth + 1);
  };
  visit(request, false, 0);
  return [...secrets].slice(0, MAX_SECRETS);
}
