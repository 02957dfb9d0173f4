import { printable } from '../../plan/render/formats.js';

/** Strings and numbers are always text. Only what `html` made is markup. */
export type Content = Html | string | number | false | null | undefined | readonly Content[];

class Html {
  constructor(readonly markup: string) {}
}

export type { Html };

/** The only way to make markup. Values are safe between tags and in quoted attributes. */
export function html(parts: TemplateStringsArray, ...values: readonly Content[]): Html {
  return new Html(String.raw({ raw: parts }, ...values.map(markupOf)));
}

function markupOf(content: Content): string {
  if (content instanceof Html) return content.markup;
  if (content === false || content === null || content === undefined) return '';
  if (typeof content === 'object') return content.map(markupOf).join('');
  return printable(String(content)).replaceAll(/["&'<>]/g, (character) => `&#${character.charCodeAt(0)};`);
}
