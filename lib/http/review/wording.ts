import type { Action, ChangeGroup, EffectGroup } from '../../plan/plan.js';
import { formatCount, plural } from '../../plan/render/summary.js';
import { html, type Html } from './html.js';

const VERB: Record<Action, string> = { insert: 'Adds', update: 'Changes', delete: 'Deletes' };

/** `notification_queued` and `notificationQueued` both read "Notification queued". */
export function inWords(name: string): string {
  return name
    .replaceAll(/(?<=[a-z])[A-Z](?=[a-z])/g, (capital) => ` ${capital.toLowerCase()}`)
    .replaceAll('_', ' ')
    .replace(/^./, (first) => first.toUpperCase());
}

export function changeTitle({ action, soft_delete, count, table }: ChangeGroup): string {
  return `${soft_delete ? 'Soft-deletes' : VERB[action]} ${plural(count, `${table} row`)}`;
}

export function effectTitle({ type, count }: EffectGroup): string {
  return `${inWords(type)} × ${formatCount(count)}`;
}

/** Shows a time in UTC: the page runs no script, so the reader's time zone is not known. */
export function timeElement(iso: string): Html {
  return html`<time datetime="${iso}">${iso.replace('T', ' ').replace(/:\d\d\.\d+Z$/, ' UTC')}</time>`;
}

export function timeLeft(iso: string): string {
  const minutes = Math.floor((Date.parse(iso) - Date.now()) / 60_000);
  if (minutes < 1) return 'under a minute';
  if (minutes < 120) return plural(minutes, 'minute');
  if (minutes < 2880) return plural(Math.floor(minutes / 60), 'hour');
  return plural(Math.floor(minutes / 1440), 'day');
}
