import { formatCount } from './summary.js';

/** One item of a rendered plan. The data in `text` is already quoted. Each of `details` is still to be quoted whole. */
export interface Entry {
  readonly sign: string;
  readonly text: string;
  readonly details?: readonly string[];
  /** How many details were left out. */
  readonly omitted?: number;
}

export type Quote = (data: string) => string;

export interface Format {
  /** Escapes text that comes from the app or its users, so that it cannot act as formatting. */
  readonly quote: Quote;
  readonly title: (text: string) => string;
  readonly entry: (entry: Entry) => string[];
}

/** Control, line-separator and direction characters could forge, hide or reorder a line of the plan. */
const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

function unicodeEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

export function printable(data: string): string {
  return data.replaceAll(UNPRINTABLE, unicodeEscape);
}

/**
 * Quotes data for Markdown. A code span stops mentions and autolinks, which backslashes do not. Backticks are escaped
 * because chat dialects disagree on longer delimiters. Empty data becomes a space, since two backticks open a span.
 */
function codeSpan(data: string): string {
  return `\`${printable(data).replaceAll('`', unicodeEscape) || ' '}\``;
}

function detailLines({ details = [], omitted = 0 }: Entry, quote: Quote): string[] {
  return [...details.map(quote), ...(omitted > 0 ? [`... and ${formatCount(omitted)} more`] : [])];
}

export const FORMATS: Readonly<Record<'text' | 'markdown', Format>> = {
  text: {
    quote: printable,
    title: (text) => text,
    entry: (entry) => [
      `${entry.sign} ${entry.text}`,
      ...detailLines(entry, printable).map((line) => `    ${line}`),
    ],
  },
  markdown: {
    quote: codeSpan,
    title: (text) => `### ${text}`,
    entry: (entry) => [`- ${entry.text}`, ...detailLines(entry, codeSpan).map((line) => `  - ${line}`)],
  },
};
