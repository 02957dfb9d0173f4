import type { DeliveredGroup } from '../../lifecycle/stored-plans/listings.js';
import { isRecord } from '../../plan/json.js';
import { isFields, markerOf } from '../../plan/markers.js';
import type { ChangedRow, ChangeGroup, Value, Values } from '../../plan/plan.js';
import { formatCount } from '../../plan/render/summary.js';
import { html, type Content, type Html } from './html.js';
import { changeTitle, effectTitle } from './wording.js';

export type Group = ChangeGroup | DeliveredGroup;

type Cells = readonly (readonly [column: string, content: Content])[];

const MOST_EMPTY_CELLS = 10_000;

export function titleOf(group: Group): string {
  return 'rows' in group ? changeTitle(group) : effectTitle(group);
}

/** One page of a group, and a link to the next. `offset` is how many items come before it. */
export function tableOf(group: Group, offset = 0): Html {
  const rows = 'rows' in group ? group.rows.map(rowCells) : effectRows(group);
  const byColumn = rows.map((cells) => new Map(cells));
  const columns = [...new Set(byColumn.flatMap((row) => [...row.keys()]))];
  const [from, to, count] = [offset + 1, offset + rows.length, group.count].map(formatCount);
  return html`${
    columns.length === 0
      ? html`<p class="muted">The operation does not show these values.</p>`
      : html`<div class="rows" role="region" tabindex="0" aria-label="${titleOf(group)}">
          <table>
            <thead>
              <tr>
                ${columns.map((column) => html`<th scope="col">${column}</th>`)}
              </tr>
            </thead>
            <tbody>
              ${byColumn.map(
                (row) =>
                  html`<tr>
                    ${columns.map((column) => html`<td>${row.get(column)}</td>`)}
                  </tr>`,
              )}
            </tbody>
          </table>
        </div>`
  }
  ${
    rows.length < group.count &&
    html`<p>${from} to ${to} of ${count}. ${group.next && html`<a href="${group.next}">Next page</a>`}</p>`
  }`;
}

function rowCells({ key, before, after }: ChangedRow): Cells {
  if (!before || !after) return cellsOf({ ...key, ...before, ...after });
  const change = (column: string): Html =>
    html`<del>${valueHtml(before[column])}</del> → <ins>${valueHtml(after[column])}</ins>`;
  return [...cellsOf(key), ...Object.keys(after).map((column) => [column, change(column)] as const)];
}

/** Items that have few keys in common get one column, since a column for each key would be empty in most rows. */
function effectRows({ items, states }: Exclude<Group, ChangeGroup>): Cells[] {
  const keys = items.flatMap((item) => (isFields(item) ? Object.keys(item) : []));
  const isSparse = new Set(keys).size * items.length > keys.length + MOST_EMPTY_CELLS;
  return items.map((item, at) => {
    const cells: Cells = isFields(item) && !isSparse ? cellsOf(item) : [['detail', valueHtml(item)]];
    return states?.[at] ? [...cells, ['(delivery)', states[at]]] : cells;
  });
}

function cellsOf(values: Values): Cells {
  return Object.entries(values).map(([name, value]) => [name, valueHtml(value)]);
}

/** Notes such as "null" and "hidden" are styled apart from data, so that no stored text can pass for one. */
function valueHtml(value: Value | undefined): Html {
  const note = (text: string): Html => html`<i class="muted">${text}</i>`;
  if (value === null || value === undefined) return note('null');
  if (typeof value !== 'object') return value === '' ? note('empty') : html`<bdi>${String(value)}</bdi>`;
  const marker = markerOf(value);
  if (marker === '$hidden') return note('hidden');
  if (marker === '$unknown') return note('known after execution');
  if (marker === '$json') return valueHtml((value as Values).$json);
  const entries = Object.entries(value).map(
    ([name, item]) =>
      html`<li>${isRecord(value) && html`<bdi class="muted">${name}:</bdi>`} ${valueHtml(item)}</li>`,
  );
  return entries.length === 0
    ? note('empty')
    : html`<ul>
        ${entries}
      </ul>`;
}
