import { namesCredential, snakeCase } from '../column-names.js';
import { isRecord, withoutEscapedQuotes, type Json } from '../json.js';
import { MAX_DEPTH } from '../nesting.js';
import { credentialsInText } from './credential-shapes.js';
import { isSecretValue, looksOrdinary } from './secret-values.js';

export const HIDDEN = { $hidden: true } as const;

/** A key in the text of JSON or of an hstore. */
const KEY = /"([\w .-]{1,64})\\?"\s*(?::|=>)/g;
const HSTORE_PART = /("[^"]*"?)(=>)?|NULL/g;
const NAME_FIELD = /(^|_)(name|key|header|field|setting|option|param|parameter|property|variable)$/;
const VALUE_FIELD = /(^|_)(values?|val)(_|$)|^(data|content)$/;

/** How many name fields of an object are checked, so that a huge object stays cheap. A real pair has one. */
const MAX_NAMES = 8;
/** Text inside a document can hold another document, which is parsed anew. That counts as this many levels. */
const LEVELS_PER_PARSE = 32;

/** Puts labels in place of the unknown values in a text. What is unknown is not a credential yet. */
export type Mask = (text: string) => string;

/**
 * The value with the marker in place of each credential. Text that holds one is hidden whole.
 * A value that holds none comes back as the same object. What lies deeper than `MAX_DEPTH` is hidden unread.
 */
export function hideCredentials(value: Json, mask: Mask, depth = 0): Json {
  if (typeof value === 'string') return holdsCredential(value, mask, depth) ? HIDDEN : value;
  if (value === null || typeof value !== 'object') return value;
  if (depth > MAX_DEPTH) return HIDDEN;
  const hide = (item: Json): Json => hideCredentials(item, mask, depth + 1);
  if (!isRecord(value)) return hideInList(value as readonly Json[], mask, hide);

  const fields = Object.entries(value);
  if (fields.some(([key]) => hasCredentialShape(key, mask))) return HIDDEN;
  const names = fields.flatMap(([key, item]) => (typeof item === 'string' && isNameField(key) ? [item] : []));
  const isSecret = (key: string, item: Json): boolean =>
    (item !== null && typeof item !== 'boolean' && namesCredential(key)) ||
    (names.length > 0 && isValueField(key) && isSecretPair(names, item, mask));
  const shown = fields.map(([key, item]) => [key, isSecret(key, item) ? HIDDEN : hide(item)] as const);
  return shown.every(([key, item]) => item === value[key]) ? value : Object.fromEntries(shown);
}

/** Whether a text holds a credential, either by its form or inside the JSON or hstore that it contains. */
export function holdsCredential(text: string, mask: Mask, depth = 0): boolean {
  if (hasCredentialShape(text, mask)) return true;
  if (!/^\s*["[{]/.test(text)) return false;
  if (depth > MAX_DEPTH) return true;
  for (const [, key] of text.matchAll(KEY)) if (namesCredential(key!)) return true;
  const document = parseDocument(text);
  return hideCredentials(document, mask, depth + LEVELS_PER_PARSE) !== document;
}

/** Whether a column or a key holds the name of a pair such as `{ name: 'smtp_password', value: '...' }`. */
export function isNameField(field: string): boolean {
  return NAME_FIELD.test(snakeCase(field));
}

/** Whether a column or a key holds the value of such a pair. */
export function isValueField(field: string): boolean {
  return VALUE_FIELD.test(snakeCase(field));
}

/** Whether one of the names makes the value a credential. */
export function isSecretPair(names: readonly string[], value: Json, mask: Mask): boolean {
  if (value === null || typeof value === 'boolean') return false;
  // A list or an object cannot look like a secret, so it is hidden only under a name such as `smtp_password`.
  const text = typeof value === 'object' ? '(document)' : String(value);
  return names
    .slice(0, MAX_NAMES)
    .some((name) => isSecretValue(name, text) && isSecretValue(name, mask(text)));
}

/**
 * Hides credentials in a list of pairs, `[['password', 'x']]`, or of alternating names and values, `['password', 'x']`.
 * In the second form an ordinary word is kept, since the list may be one of names: `['password', 'email']`.
 */
function hideInList(list: readonly Json[], mask: Mask, hide: (item: Json) => Json): Json {
  const isNamedBy = (name: Json | undefined, item: Json): boolean =>
    typeof name === 'string' && typeof item !== 'object' && isSecretPair([name], item, mask);
  const shown = list.map((item, at): Json => {
    if (Array.isArray(item) && item.length === 2 && isNamedBy(item[0] as Json, item[1] as Json))
      return [hide(item[0] as Json), HIDDEN];
    const isValue = at % 2 === 1 && typeof item === 'string' && isNamedBy(list[at - 1], item);
    return isValue && !looksOrdinary(item) ? HIDDEN : hide(item);
  });
  return shown.every((item, at) => item === list[at]) ? list : shown;
}

function hasCredentialShape(text: string, mask: Mask): boolean {
  const holdsOne = (form: string): boolean => !credentialsInText(form).next().done;
  return holdsOne(text) && holdsOne(mask(text));
}

/** Parses a text as JSON or as an hstore. Null if it is neither. */
function parseDocument(text: string): Json {
  return parse(text) ?? (text.includes('"=>') ? parse(hstoreAsJson(text)) : null);
}

function hstoreAsJson(text: string): string {
  const toJsonPart = (
    _part: string,
    quoted: string | undefined,
    arrow: string | undefined,
    at: number,
  ): string => {
    if (!quoted) return 'null';
    const content = text.slice(at + 1, at + quoted.length - 1).replaceAll(/\\(.)/gs, '$1');
    return JSON.stringify(content) + (arrow ? ':' : '');
  };
  return `{${withoutEscapedQuotes(text).replaceAll(HSTORE_PART, toJsonPart)}}`;
}

function parse(text: string): Json {
  try {
    return JSON.parse(text) as Json;
  } catch {
    return null;
  }
}
