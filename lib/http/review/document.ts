import { createHash } from 'node:crypto';
import { html, type Content, type Html } from './html.js';
import { STYLE } from './style.js';

export interface HtmlPage {
  readonly title: string;
  readonly body: Content;
}

export const PAGE_HEADERS = {
  'content-type': 'text/html; charset=utf-8',
  'content-security-policy': [
    "default-src 'none'",
    `style-src 'sha256-${createHash('sha256').update(STYLE).digest('base64')}'`,
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
  ].join('; '),
  'x-frame-options': 'DENY',
  'x-content-type-options': 'nosniff',
  // Under no-referrer, which Helmet sets, a browser posts the page's own forms with `Origin: null`.
  'referrer-policy': 'same-origin',
} as const;

// The content security policy's hash covers the whitespace inside this element, so it must not be reformatted.
// prettier-ignore
const STYLE_ELEMENT = html`<style>${STYLE}</style>`;

export function documentOf({ title, body }: HtmlPage): Html {
  return html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <title>${title}</title>
        ${STYLE_ELEMENT}
      </head>
      <body>
        <main>${body}</main>
      </body>
    </html>`;
}
