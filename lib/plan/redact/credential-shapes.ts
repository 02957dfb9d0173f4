import { isBlank, isSecretValue, looksOrdinary, looksRandom } from './secret-values.js';

// The text comes from callers, so every pattern here takes linear time. A repeat is bounded, or ends its pattern,
// or cannot run over another place where the pattern could start.

const API_KEYS = [
  /[sr]k_(?:live|test|prod)_[A-Za-z\d]{8}/, // Stripe
  /whsec_[A-Za-z\d+/]{16}/,
  /(?:pi|seti)_[A-Za-z\d]{14,32}_secret_/,
  /gh[pousr]_[A-Za-z\d]{20}|github_pat_\w{20}/, // GitHub
  /gl(?:pat|dt|rt|ptt|cbt|oas|sa|agent)[-_][\w-]{20}/, // GitLab, Grafana
  /(?:xox[abeprs]|xapp)-\d[\w-]{8}/, // Slack
  /A[KS]IA[A-Z\d]{16}(?![A-Za-z\d])/, // AWS
  /AIza[\w-]{35}(?![\w+/])|ya29\.[\w.-]{20}|GOCSPX-[\w-]{20}/, // Google
  /SG\.[\w-]{16,32}\.[\w-]{16}/, // SendGrid
  /sk-[A-Za-z\d]{20}|sk-(?:proj|ant|svcacct|admin|or)-(?=[\w-]{0,40}[A-Z]|[\w-]{0,8}[a-z\d]{20})[\w-]{20}/, // OpenAI, Anthropic
  /npm_[A-Za-z\d]{30}|pypi-AgE[\w-]{20}|dckr_pat_[\w-]{20}|hf_[A-Za-z\d]{30}/, // registries
  /shp(?:at|ca|pa|ss)_[a-f\d]{32}|sq0(?:atp|csp)-[\w-]{22}/, // Shopify, Square
  /key-[a-f\d]{32}|xkeysib-[a-f\d]{32}/, // Mailgun, Brevo
  /do[opr]_v1_[a-f\d]{32}|hv[sb]\.[\w-]{24}|AGE-SECRET-KEY-1/, // DigitalOcean, Vault, age
  /(?:bot)?\d{8,12}:AA[\w-]{30}/, // Telegram
];

/** URLs that let whoever knows them post. */
const WEBHOOKS = [
  /hooks\.slack\.com\/(?:services|workflows|triggers)\/\w/,
  /discord(?:app)?\.com\/api\/(?:v\d{1,2}\/)?webhooks\/\d{1,24}\/\w/,
  /(?:webhook\.office\.com\/webhookb2|outlook\.office(?:365)?\.com\/webhook)\/\w/,
  /hooks\.zapier\.com\/hooks\/catch\/\w/,
];

const PASSWORD_HASHES = [
  /\$2[abxy]?\$\d\d\$[\w./]{8}/,
  /\$(?:argon2(?:id|i|d)|scrypt|pbkdf2[\w-]{0,12})\$[\w$./+=,-]{8}/,
  /\$(?:[156y]|apr1)\$[\w./=$]{1,64}\$[\w./]{22}|\$[PH]\$[\w./]{31}/,
  /(?:pbkdf2_sha\d{1,3}|SCRAM-SHA-256)\$\d|(?:pbkdf2:sha\d{1,3}|scrypt):[\d:]{1,20}\$/,
  /\{S?SHA\d{0,3}\}[\w+/]{20}/,
];

/** Each pattern finds how a credential starts. The rest of its word is taken along. */
const KNOWN_FORMATS = new RegExp(
  [
    String.raw`(?<![A-Za-z\d])(?:${anyOf([...API_KEYS, ...WEBHOOKS])})[\w./+=-]*`,
    String.raw`(?:${anyOf(PASSWORD_HASHES)})[\w$./+=,:-]*`,
    anyOf([
      /(?<![\w-])eyJ[\w-]{8}[\w-]*\.[\w-]*\.[\w.-]*/, // a JWT, signed or encrypted
      /-----BEGIN [A-Z\d ]{0,24}PRIVATE KEY(?: BLOCK)?-----[^-]*/,
      /PuTTY-User-Key-File-\d/,
    ]),
  ].join('|'),
  'g',
);

/** What follows `://`. Digits after the colon are a port if the host ends there. `@sha256:` pins an image. */
const USER_AND_PASSWORD = /^[^\s/:?#["]*:(?!\d{0,5}[/?#,])([^\s"@]+)@(?!sha256:)/;
const USER_ALONE = /^([\w-]+)@(?![\w.-]*sentry)/;
/** The connection strings of Go's MySQL driver and of Oracle, which have no `://`. */
const BARE_LOGIN = /:([^\s:@]+)@(?:tcp|unix)\(|jdbc:oracle:\w{1,8}:\w{1,128}\/([^\s@:]+)@/g;

const SCHEME = /\b(bearer|basic) {1,8}(?=([\w.~+/=-]{1,512}))/gi;
const ASSIGNMENT = /(?<![\w.-])([\w.-]{2,64})(\]?["']?[ \t]{0,8}(?:=>|[=:])[ \t]{0,8})/g;
const ASSIGNED = /"([^"]{0,256})|'([^']{0,256})|(?:(?:bearer|basic|token|digest) )?([^\s&;"'\\]{0,256})/iy;
const HEADER_NAME = /^x-|^api-?key$|^private-token$/i;

/**
 * The parts of a text that are credentials by their form alone, wherever the text is stored. Of a very long one,
 * only the start may be given.
 */
export function* credentialsInText(text: string): Generator<string> {
  const decoded = text.replaceAll(/%[2-7][\da-f]/gi, (escape) => decodeURIComponent(escape));
  for (const form of new Set([text, decoded])) {
    for (const [credential] of form.matchAll(KNOWN_FORMATS)) yield credential;
    yield* logins(form);
    yield* authorizations(form);
    yield* assignments(form);
  }
}

function* logins(text: string): Generator<string> {
  if (!text.includes('@')) return;
  for (const address of text.split('://').slice(1)) {
    const [, password] = USER_AND_PASSWORD.exec(address) ?? [];
    if (password && (!isBlank(password) || /^\w+$/.test(password))) yield password;
    const [, user] = USER_ALONE.exec(address) ?? [];
    if (user && looksRandom(user)) yield user;
  }
  for (const [, mysql, oracle] of text.matchAll(BARE_LOGIN)) yield (mysql ?? oracle)!;
}

/** `Bearer` and `Basic` are English words too, so what follows them decides. */
function* authorizations(text: string): Generator<string> {
  for (const [, scheme, word] of text.matchAll(SCHEME)) {
    const value = withoutPunctuation(word!);
    const isCredential =
      scheme!.toLowerCase() === 'basic'
        ? value.length >= 8 && /^[ -9;-~]+:[ -~]*$/.test(Buffer.from(value, 'base64').toString('latin1'))
        : !looksOrdinary(value) || (text === `Bearer ${value}` && /[^A-Za-z]/.test(value));
    if (isCredential) yield value;
  }
}

/** `name=value` and `name: value`, as in a query, a connection string, a header or a configuration file. */
function* assignments(text: string): Generator<string> {
  for (const { 0: whole, 1: name, 2: sign, index } of text.matchAll(ASSIGNMENT)) {
    ASSIGNED.lastIndex = index + whole.length;
    const [assigned, double, single, bare] = ASSIGNED.exec(text)!;
    const value = double ?? single ?? bare!;
    if (!isSecretValue(name!, value)) continue;
    // A sentence has colons too: "Reset your password: click below."
    const couldBeProse = assigned === bare && !sign!.endsWith('=') && !HEADER_NAME.test(name!);
    if (!couldBeProse || !(looksOrdinary(withoutPunctuation(value)) || value.includes('//'))) yield value;
  }
}

function withoutPunctuation(word: string): string {
  return word.replace(/[.,!?)]{1,3}$/, '');
}

function anyOf(patterns: readonly RegExp[]): string {
  return patterns.map(({ source }) => source).join('|');
}
