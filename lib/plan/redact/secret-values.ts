import { namesCredential, snakeCase } from '../column-names.js';

const LONGEST_NAME = 128;

/** Suffixes that leave a credential's name a credential's name: `token_prod` and `token_v2`, but not `token_ttl`. */
const VARIANT = String.raw`(_?(prod|production|live|test|staging|dev|old|new|value|base|hash|digest|confirmation|v?\d{1,4})){0,2}_?$`;
const SECRET_NAME = new RegExp(
  `(pass(word|wd|phrase|code)|secret|token|(^|_)(pwd?|credentials?|authorization|jwt|bearer)|._pass|` +
    `(api|private|access|account|secret|signing|encryption|license|master|subscription)_?key)${VARIANT}`,
);
const PAGING_NAME = /(page|next|continuation|sync)_?token$/;
const PIN_NAME = /(^|_)(pin|t?otp|cv[cv]|ssn)(_code)?$/;
const COOKIE_NAME = /(^|_)cookies?$/;
const KEY_NAME = /(^|_)(key|auth|sig|signature|code|sid|session(_?id)?)$/;
const DIGEST_NAME = /(^|_)hash(_|$)/;

const FLAG = /^(|[01]|true|false|yes|no|on|off|null|none)$/i;
/** A variable of a template, a mask, or the `{label}` that a plan puts in place of an unknown value. */
const PLACEHOLDER =
  /^(\$?\{\{? ?[A-Za-z_.]+ ?\}?\}|\{[^{}#]+#\d[^{}]*\}|<[A-Za-z_ -]+>|\$[A-Z_]+|\*+|x{3}x*|\.\.\.|%s)$/;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
const WORD = /^(\p{Lu}{1,13}|\p{L}[\p{Ll}\p{Lo}]{0,17}(\p{Lu}\p{Ll}{2,17})*)$/u;

/**
 * Whether a value is a credential, given a name that is itself data: a setting, a header or a URL's parameter. A name
 * such as `smtp_password` is enough. With `token_ttl`, `Sea salt` or `key`, the value must also look like a secret.
 */
export function isSecretValue(name: string, value: string): boolean {
  if (name.length > LONGEST_NAME || isBlank(value)) return false;
  const words = snakeCase(name).replace(/_$/, '');
  if (PAGING_NAME.test(words)) return false;
  if (SECRET_NAME.test(words)) return true;
  if (PIN_NAME.test(words)) return /^\d[\d -]{2,10}$/.test(value);
  if (COOKIE_NAME.test(words)) return value.includes('=');
  if (KEY_NAME.test(words) && !namesCredential(words)) return looksRandom(value) && !UUID.test(value);
  return looksRandom(value) && namesCredential(words) && !DIGEST_NAME.test(words);
}

/** Whether the text is empty, a flag or a placeholder, and so gives nothing away even under a credential's name. */
export function isBlank(text: string): boolean {
  return text.length <= LONGEST_NAME && (FLAG.test(text) || PLACEHOLDER.test(text));
}

/** Whether the text could be the next words of a sentence, or the next name of a list: `required`, `Content-Type`. */
export function looksOrdinary(text: string): boolean {
  if (text.length < 6 || !/[\p{L}\d]/u.test(text)) return true;
  return text.length <= LONGEST_NAME && text.split(/[ _-]/).every((word) => WORD.test(word));
}

/** Whether the text has a long unbroken run of letters and digits, as a generated key does and a slug does not. */
export function looksRandom(text: string): boolean {
  if (text.length < 16 || /[^\w+/=.~%-]/.test(text) || !/\d/.test(text) || !/[a-z]/i.test(text)) return false;
  return UUID.test(text) || /[a-z\d]{16}/i.test(text) || /\d[a-z]*[A-Z]+\d*[a-z]/.test(text.slice(0, 64));
}
