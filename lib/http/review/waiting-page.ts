import type { PlanListing } from '../../plan/plan.js';
import type { HtmlPage } from './document.js';
import { html } from './html.js';
import { timeLeft } from './wording.js';

export function waitingPage({ plans, next }: PlanListing): HtmlPage {
  const title = 'Plans that wait for you';
  const entries = plans.map(
    ({ summary, links, expires_at }) =>
      html`<li>
        <p><a href="${links!.self}">${summary}</a><small>Expires in ${timeLeft(expires_at!)}.</small></p>
      </li>`,
  );
  return {
    title,
    body: html`<h1>${title}</h1>
      ${
        entries.length > 0
          ? html`<ul>
              ${entries}
            </ul>`
          : html`<p>${next ? 'None on this page.' : 'None.'}</p>`
      }
      ${next && html`<p><a href="${next}">Next page</a></p>`}`,
  };
}
