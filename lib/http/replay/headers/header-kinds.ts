import { namesCredential } from '../../../plan/column-names.js';

/** What a header's name says about whether a plan may store it unasked. */
export type HeaderKind =
  /** Who is asking, with what rights, or from where. Execute must show these anew. */
  | 'credential'
  /** A language, time zone or currency. */
  | 'preference'
  /** The client's software. */
  | 'client'
  /** An id that differs with each request. */
  | 'tracing'
  | 'tenant'
  | 'other';

const words = (list: string): RegExp => new RegExp(`(^|[-_])(${list})s?([-_]|$)`);

/** The first that matches decides, so `x-user-locale` is a preference and `x-locale-signature` is not. */
const KINDS: readonly (readonly [RegExp, HeaderKind])[] = [
  [/auth|key|sig(n|$)|hmac|session|[cx]srf|nonce|cert|captcha|assertion|saml|oidc/, 'credential'],
  [words('lang|language|locale|lng|i18n|culture|time-?zone|tz|currency'), 'preference'],
  [/^user-agent$|^sec-ch-|(app|client)-(version|name|platform)$/, 'client'],
  [/trace|span|(request|correlation|req)[-_]?id$|^baggage$|(^|-)b3(-|$)|^cf-ray$|^x-datadog-/, 'tracing'],
  [
    /user|caller|actor|principal|identity|subject|email|role|scope|permission|group|admin|claim/,
    'credential',
  ],
  [/forwarded|verif|imperson|internal|access|^(origin|referer|via)$|^(sec|cf|x-envoy)-/, 'credential'],
  [words('ip|uid|sid|sub|code|mfa|2fa|sudo|timestamp|date|client-id|consumer'), 'credential'],
  [/tenant|account|workspace|company|(^|-)org/, 'tenant'],
];

export function headerKind(name: string): HeaderKind {
  if (namesCredential(name)) return 'credential';
  return KINDS.find(([pattern]) => pattern.test(name))?.[1] ?? 'other';
}
