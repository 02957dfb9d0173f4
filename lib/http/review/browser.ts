import type { IncomingHttpHeaders } from 'node:http';
import { rawRequest, rawResponse, type PlatformRequest, type PlatformResponse } from '../platform.js';
import { sendRaw } from '../responses.js';
import { documentOf, PAGE_HEADERS, type HtmlPage } from './document.js';

/** A page, or the address of one. */
export type BrowserAnswer = HtmlPage | Readonly<{ redirect: string }>;

/** Only a client that names HTML, and ranks it above JSON, gets a page. */
export function wantsPage(request: PlatformRequest): boolean {
  const ranges = (rawRequest(request).headers.accept ?? '').toLowerCase().replaceAll(/\s/g, '').split(',');
  const quality = (type: string): number => {
    const range = ranges.find((listed) => listed.split(';')[0] === type);
    return range === undefined ? 0 : Number(/;q=([^;]*)/.exec(range)?.[1] ?? 1);
  };
  return quality('text/html') > quality('application/json') && quality('text/html') >= quality('*/*');
}

export function sendToBrowser(response: PlatformResponse, answer: BrowserAnswer, status = 200): void {
  const headers = response.getHeaders() as IncomingHttpHeaders;
  sendRaw(
    rawResponse(response),
    'redirect' in answer
      ? { status: 303, headers: { ...headers, location: answer.redirect }, body: Buffer.alloc(0) }
      : { status, headers: { ...headers, ...PAGE_HEADERS }, body: Buffer.from(documentOf(answer).markup) },
  );
}
