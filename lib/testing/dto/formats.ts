import fc from 'fast-check';
import { argumentsOf, nameOf, type Rule } from '../../nest/dto/rules.js';

type Text = fc.Arbitrary<string>;

const EARLIEST = Date.UTC(1970, 0, 1);
const LATEST = Date.UTC(2100, 0, 1);
export const DAY = 86_400_000;
const LETTERS = 'abcdefghijklmnopqrstuvwxyz'.split('');

const PATTERNS: Readonly<Record<string, RegExp>> = {
  isAlpha: /^[a-zA-Z]+$/,
  isAlphanumeric: /^[a-zA-Z0-9]+$/,
  isLowercase: /^[a-z]+$/,
  isUppercase: /^[A-Z]+$/,
  isNumberString: /^[0-9]{1,9}$/,
  isDecimal: /^[1-9][0-9]{0,5}\.[0-9]{1,4}$/,
  isCurrency: /^[1-9][0-9]{0,2}\.[0-9]{2}$/,
  isBooleanString: /^(true|false)$/,
  isHexadecimal: /^[0-9a-f]+$/,
  isHexColor: /^#[0-9a-f]{6}$/,
  isMongoId: /^[0-9a-f]{24}$/,
  isHash: /^([0-9a-f]{32}|[0-9a-f]{40}|[0-9a-f]{64}|[0-9a-f]{96}|[0-9a-f]{128})$/,
  isBase64: /^([A-Za-z0-9]{4})+$/,
  isJwt: /^[a-z]{8}\.[a-z]{8}\.[a-z]{8}$/,
  isJson: /^\{"[a-z]{1,8}":[1-9]\}$/,
  isSemVer: /^[0-9]\.[0-9]\.[0-9]$/,
  isPort: /^[1-9][0-9]{0,3}$/,
  isMilitaryTime: /^([01][0-9]|2[0-3]):[0-5][0-9]$/,
  isFqdn: /^[a-z]{1,10}\.example\.com$/,
  isIp: /^(192\.0\.2\.|2001:db8::)[1-9][0-9]?$/,
  isMacAddress: /^02(:[0-9a-f]{2}){5}$/,
  isLatLong: /^[1-8][0-9]?,[1-9][0-9]?$/,
  isPostalCode: /^[1-9][0-9]{3,5}$/,
  isPhoneNumber: /^\+(120255501|4420794600)[0-9]{2}$/,
  isMobilePhone: /^\+(120255501|4477009000)[0-9]{2}$/,
  isCreditCard: /^(4111111111111111|5555555555554444)$/,
  isIBAN: /^(GB82WEST12345698765432|DE89370400440532013000)$/,
  isISO31661Alpha2: /^(US|GB|DE|JP|BR)$/,
  isISO31661Alpha3: /^(USA|GBR|DEU|JPN|BRA)$/,
  isISO4217CurrencyCode: /^(USD|EUR|GBP|JPY)$/,
  isISO6391: /^(en|de|ja|pt)$/,
  isLocale: /^(en|en-US|de-DE|pt-BR)$/,
  isTimeZone: /^(UTC|Europe\/Berlin|America\/New_York|Asia\/Tokyo)$/,
  isMimeType: /^(text\/plain|image\/png|application\/json)$/,
};

// fast-check cannot generate lookarounds or word boundaries, so they are dropped. Filtering enforces them later.
const ASSERTIONS = /\(\?<?[=!](?:\\.|\[(?:\\.|[^\]\\])*\]|\((?:\\.|[^()\\])*\)|[^()[\\])*\)|(?<!\\)\\[bB]/g;

function matching(pattern: RegExp | string, minLength: number): Text[] {
  const { source, unicode } = new RegExp(pattern);
  try {
    const regex = new RegExp(source.replace(ASSERTIONS, ''), unicode ? 'u' : '');
    const text = fc.stringMatching(regex, { size: 'small' });
    if (minLength <= 1) return [text];
    return [text, text.map((value) => value.padEnd(minLength, value.at(-1)))];
  } catch {
    return [];
  }
}

/** The `@MinDate` and `@MaxDate` limits, in milliseconds. */
export function dateLimits(rules: readonly Rule[], name: 'minDate' | 'maxDate'): number[] {
  return argumentsOf<Date | (() => Date)>(rules, name).map(
    (date) => +(typeof date === 'function' ? date() : date),
  );
}

export function datesFor(rules: readonly Rule[]): Text[] {
  // The limits are rounded to whole days, so that a moving one such as `() => new Date()` neither invalidates a
  // generated value nor changes what a seed gives.
  const lower = dateLimits(rules, 'minDate');
  const upper = dateLimits(rules, 'maxDate');
  const min =
    lower.length > 0 ? Math.max(...lower) : Math.min(EARLIEST, ...upper.map((at) => at - 365 * DAY));
  const max = upper.length > 0 ? Math.min(...upper) : Math.max(LATEST, min + 365 * DAY);
  if (!(min <= max)) return [];
  const days = { min: Math.ceil(min / DAY) * DAY + DAY, max: Math.floor(max / DAY) * DAY };
  const instants = fc
    .integer(days.min < days.max ? days : { min, max })
    .map((at) => new Date(at).toISOString());
  return [instants, instants.map((instant) => instant.slice(0, 10))];
}

/** Strings in the format that a rule asks for. Hosts are reserved names, which reach nobody. */
export function formatsFor(rule: Rule, minLength: number, maxLength: number): Text[] {
  const word = (taken: number): Text => {
    const least = Math.max(1, minLength - taken);
    const most = Math.max(least, Math.min(least + 10, maxLength - taken));
    return fc.string({ unit: fc.constantFrom(...LETTERS), minLength: least, maxLength: most });
  };
  const wordBetween = (before: string, after = ''): Text =>
    word(before.length + after.length).map((middle) => before + middle + after);
  const argument: unknown = rule.constraints?.[0];
  const options = (argument ?? {}) as {
    host_whitelist?: unknown[];
    protocols?: string[];
    minLength?: number;
  };
  const host = options.host_whitelist?.find((entry) => typeof entry === 'string') ?? 'example.com';

  switch (nameOf(rule)) {
    case 'isEmail':
      return [wordBetween('', `@${host}`)];
    case 'isUrl':
      return [wordBetween(`${options.protocols?.[0] ?? 'https'}://${host}/`)];
    case 'isUuid': {
      const version = Number([argument].flat()[0]);
      return [fc.uuid({ version: version >= 1 && version <= 8 ? (version as 4) : 4 })];
    }
    case 'isDateString':
    case 'isIso8601':
    case 'isRFC3339':
      return datesFor([]);
    case 'contains':
      return [wordBetween(String(argument))];
    case 'isStrongPassword':
      return [wordBetween('Aa1!Bb2@Cc3#'.padEnd(options.minLength ?? 0, 'Dd4$')), wordBetween('Aa1!Bb2')];
    case 'matches':
      return [...matching(argument as RegExp | string, minLength), wordBetween('Aa1!')];
    default: {
      const pattern = PATTERNS[nameOf(rule)];
      return pattern ? matching(pattern, minLength) : [];
    }
  }
}
