const CREDENTIAL = new RegExp(
  [
    '(pass(word|wd|phrase|code)?|pwd?|secret|token|credential|authorization|bearer|cookie|jwt|salt|hash|t?otp|pin|cv[cv]|ssn)s?',
    '(api|private|access|secret|signing|encryption|session|license|auth|activation|reset|recovery)_?keys?',
    '(recovery|backup|verification|confirmation|activation|reset|auth|access|security|invite|mfa|2fa|two_factor)_codes?',
  ]
    .map((pattern) => String.raw`(^|_)${pattern}\d*(_|$)`)
    // These words count at the end of a longer one too: `accesstoken`.
    .concat(String.raw`(password|secret|token)(hash)?\d*(_|$)`)
    .join('|'),
);

const PASSWORD_HASH = /(^|_)((pass(word|wd)|pwd)(_?(hash|digest|salt))?|salt)$/;

export function snakeCase(name: string): string {
  return name
    .replaceAll(/([a-z\d])([A-Z])|([A-Z])([A-Z][a-z])/g, '$1$3_$2$4')
    .replaceAll(/[^a-z\d]+/gi, '_')
    .toLowerCase();
}

export function namesCredential(name: string): boolean {
  return CREDENTIAL.test(snakeCase(name));
}

/** Whether a column holds a password's hash or salt, which differs from run to run. */
export function namesPasswordHash(name: string): boolean {
  return PASSWORD_HASH.test(snakeCase(name));
}
