import { parseCursor } from '../../plan/paging/first-pages.js';
import type { Plan } from '../../plan/plan.js';
import type { HtmlPage } from './document.js';
import { html } from './html.js';
import { tableOf, titleOf, type Group } from './tables.js';

/** A later page of one group's rows or items. */
export function groupPage({ summary, links }: Plan, group: Group, cursor: string): HtmlPage {
  return {
    title: titleOf(group),
    body: html`<nav><a href="${links!.self}">Back to the plan: ${summary}</a></nav>
      <h1>${titleOf(group)}</h1>
      ${tableOf(group, parseCursor(cursor)!.offset)}`,
  };
}
