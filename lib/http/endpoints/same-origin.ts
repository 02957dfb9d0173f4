import type { IncomingMessage } from 'node:http';
import { refusal } from '../../plan/problem.js';

/**
 * Refuses a request that a browser sent from another origin with its cookies. The proposer knows the plan's id,
 * and could otherwise get it approved by showing the approver a page.
 */
export function assertSameOrigin({ headers }: IncomingMessage): void {
  const { origin, host = headers[':authority'], authorization = '', 'sec-fetch-site': site } = headers;
  // A page can set this header only with the consent of the app's CORS rules.
  if (/^bearer /i.test(authorization)) return;
  const isSame = site ? site === 'same-origin' : origin === undefined || URL.parse(origin)?.host === host;
  const repair = "Use the plan's own review page, or send a bearer token.";
  if (!isSame) throw refusal('cross_site_request', 'The request came from another site.', repair);
}
