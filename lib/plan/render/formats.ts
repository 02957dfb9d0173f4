/** One point of a plan. `text` has its data quoted already, and each of `details` is data throughout. */
export interface Entry {
  readonly sign: string;
  readonly text: string;
  readonly details?: readonly string[];
  /** How many details were left out. */
  readonly omitted?: number;
}

export type Quote = (data: string) => string;

export interface Format {
  /** Makes text from the app or its users inert. */
  readonly quote: Quote;
  readonly title: (text: string) => string;
  readonly entry: (entry: Entry) => string[];
}

/** Control, line-separator and direction characters could forge, hide or reorder a line of the plan. */
const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

function spelledOut(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

export function printable(data: string): string {
  return data.replaceAll(UNPRINTABLE, spelledOut);
}

/**
 * Backslash escapes do not stop mentions and autolinks, and a code span does. Backticks are spelled out because
 * chat dialects disagree on longer delimiters, and two backticks with nothing between them would open a span.
 */
function codeSpan(data: string): string {
  return `\`${printable(data).replaceAll('`', spelledOut) || ' '}\``;
}

function detailLines({ details = [], omitted = 0 }: Entry, quote: Quote): string[] {
  return [...details.map(quote), ...(omitted > 0 ? [`... and ${omitted.toLocaleString('en-US')} more`] : [])];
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
