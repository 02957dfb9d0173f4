export const UUID = String.raw`[\da-f]{8}-[\da-f]{4}-[\da-f]{4}-[\da-f]{4}-[\da-f]{12}`;
export const PASSWORD_HASH = String.raw`\$(?:2[abxy]|argon2(?:id|i|d)|scrypt|pbkdf2[\w-]*)\$[\w$./+=,-]+`;
/** With `{32,}`, a few megabytes of hexadecimal digits would overflow the pattern's stack. */
const RANDOM = String.raw`${UUID}|${PASSWORD_HASH}|[\da-f]{32}[\da-f]*`;
const TIMESTAMP = String.raw`(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.(\d+))?(Z|[+-]\d\d(?::\d\d)?)?`;

const TOKEN = new RegExp(`(${RANDOM}|${TIMESTAMP.replaceAll(/\((?!\?)/g, '(?:')}|\\d+)`, 'i');
const TOKEN_HERE = new RegExp(TOKEN, 'iy');
const TIME = new RegExp(String.raw`${TIMESTAMP}|(?<!\d)\d{10}(?:\d{3})?(?!\d)`, 'g');
const WHOLE_RANDOM = new RegExp(`^(?:${RANDOM})$`, 'i');
const WHOLE_TIMESTAMP = new RegExp(`^${TIMESTAMP}$`);
const WHOLE_PASSWORD_HASH = new RegExp(`^${PASSWORD_HASH}$`);
const JWT = /(?<![\w-])(eyJ[\w-]+)\.(eyJ[\w-]+)\.[\w-]*/g;
const KEY = /(?<![\w-])([\w-]+)\\*"?\s*[:=]\s*\\*"?$/;
const TEN_YEARS = 10 * 366 * 86_400_000;

/** Cuts text around the parts that can differ between runs. Those are at the odd positions. */
export function tokenize(text: string): string[] {
  return text.split(TOKEN);
}

/** The part that `tokenize` would cut out at this place, or the empty text. */
export function tokenAt(text: string, at: number): string {
  TOKEN_HERE.lastIndex = at;
  return TOKEN_HERE.exec(text)?.[0] ?? '';
}

/** The text without the zeros that pad its numbers, since `INV-000007` holds the key 7. */
export function unpadded(text: string): string {
  return text.replaceAll(/(?<!\d)0+(?=\d)/g, '');
}

/** A number without its leading zeros: `007` becomes `7`. Any other token comes back as it is. */
export function unpadToken(token: string): string {
  return token[0] === '0' && /^0\d+$/.test(token) ? unpadded(token) : token;
}

/** Base64 as it was before it was put in a URL. */
export function urlDecoded(text: string): string {
  return text.includes('%') ? text.replaceAll(/%(?:2B|2F|3D)/gi, decodeURIComponent) : text;
}

export function jwtsIn(text: string): string[] {
  return (text.includes('eyJ') && text.match(JWT)) || [];
}

/** Whether a JWT has an id of its own. Without one, two that are signed in the same second are equal by chance. */
export function hasJwtId(jwt: string): boolean {
  return Buffer.from(jwt.split('.')[1]!, 'base64url').includes('"jti":');
}

/** The key just ahead of a value, in JSON or in a query string. */
export function keyBefore(text: string, at: number): string | undefined {
  return KEY.exec(text.slice(Math.max(0, at - 80), at))?.[1];
}

/** Replaces each JWT with its decoded header and claims, without the signature and `jti`, which always differ. */
export function withClaims(text: string): string {
  if (!text.includes('eyJ')) return text;
  const decode = (part: string): string =>
    Buffer.from(part, 'base64url')
      .toString()
      .replace(/"jti":"[^"]*"/, '');
  return text.replaceAll(JWT, (_jwt, header: string, claims: string) => [header, claims].map(decode).join());
}

/** Whether a value is so unlikely to recur that finding it elsewhere means it was copied there. */
export function isDistinctive(text: string): boolean {
  return WHOLE_RANDOM.test(text);
}

export function isPasswordHash(text: string): boolean {
  return WHOLE_PASSWORD_HASH.test(text);
}

/** A timestamp in ISO 8601, in UTC if it has a zone, with every digit kept. Other text comes back as it is. */
export function toIsoTimestamp(text: string): string {
  const [, date, time, fraction = '', zone] = WHOLE_TIMESTAMP.exec(text) ?? [];
  if (!date) return text;
  const decimals = fraction.padEnd(3, '0');
  if (!zone) return `${date}T${time}.${decimals}`;
  const instant = new Date(`${date}T${time}${zone.length === 3 ? `${zone}:00` : zone}`);
  return Number.isNaN(instant.getTime()) ? text : `${instant.toISOString().slice(0, -5)}.${decimals}Z`;
}

/** The instant that a token names: a timestamp, or seconds or milliseconds since 1970 within ten years of now. */
export function instantOf(token: string, now: number): number | undefined {
  if (WHOLE_TIMESTAMP.test(token)) return Date.parse(toIsoTimestamp(token));
  const instant = Number(token) * (token.length === 10 ? 1000 : 1);
  return Math.abs(instant - now) < TEN_YEARS ? instant : undefined;
}

/** Each time in a text, with where it starts. A bare number is among them if it could be a time. */
export function timesIn(text: string, now: number): { instant: number; isBare: boolean; index: number }[] {
  return [...text.matchAll(TIME)].flatMap(({ 0: token, 1: date, index }) => {
    const instant = instantOf(token, now);
    return instant === undefined ? [] : [{ instant, isBare: date === undefined, index }];
  });
}

/** A quick test for whether `timesIn` could find anything, in the text itself or in a JWT's claims. */
export function mayHoldTime(text: string): boolean {
  return text.length >= 10 && /\d{10}|\d:\d\d:\d|eyJ/.test(text);
}
