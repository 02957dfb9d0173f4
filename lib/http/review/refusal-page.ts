import type { Problem } from '../../plan/problem.js';
import type { HtmlPage } from './document.js';
import { html } from './html.js';

export function refusalPage({ title, status, code, detail, repair }: Problem): HtmlPage {
  return {
    title,
    body: html`<h1>${title}</h1>
      <p>${detail}</p>
      <p>${repair}</p>
      <footer><small>${status} ${code}</small></footer>`,
  };
}
