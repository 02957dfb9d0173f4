import { ANONYMOUS } from '../../lifecycle/anonymous.js';
import { currentPlan } from '../../lifecycle/stored-plans/status.js';
import type { Plan, PlanStatus } from '../../plan/plan.js';
import type { StoredPlan } from '../../postgres/index.js';
import type { HtmlPage } from './document.js';
import { highlights } from './highlights.js';
import { html, type Content, type Html } from './html.js';
import { tableOf, titleOf, type Group } from './tables.js';
import { inWords, timeElement, timeLeft } from './wording.js';

const STATUS: Record<PlanStatus, readonly [label: string, tone: string]> = {
  awaiting_approval: ['Awaiting approval', 'caution'],
  ready: ['Ready', 'good'],
  executed: ['Executed', 'good'],
  blocked: ['Blocked', 'danger'],
  stale: ['Out of date', 'danger'],
  failed: ['Failed', 'danger'],
  revoked: ['Revoked', 'danger'],
  expired: ['Expired', 'plain'],
};

/** An update of up to this many rows shows its before and after without a click. */
const OPEN_ROWS = 5;

export function planPage(stored: StoredPlan, groups: readonly Group[], viewer: string): HtmlPage {
  const plan = currentPlan(stored);
  const { status, approval, summary, expires_at } = plan;
  const [label, tone] = status === 'ready' && approval.approved_at ? ['Approved', 'good'] : STATUS[status];
  const isOpen = status === 'ready' || status === 'awaiting_approval';
  // The page of a public route's plan is shown with no guard, so its viewer may be an approver.
  const isPublic = stored.caller === ANONYMOUS;
  const approver = approval.approved_by && html` by user <bdi>${approval.approved_by}</bdi>`;
  const points = highlights(plan);
  return {
    title: `${label}: ${summary}`,
    body: html`<header>
        <span class="tag ${tone}" role="status">${label}</span>
        <h1>${summary}</h1>
        <p class="muted">
          ${isPublic ? 'Proposed through a public route.' : html`Proposed by user <bdi>${stored.caller}</bdi>.`}
          ${isOpen && html`Expires in ${timeLeft(expires_at!)}, at ${timeElement(expires_at!)}.`}
        </p>
        ${approval.approved_at && html`<p>Approved${approver} at ${timeElement(approval.approved_at)}.</p>`}
        ${whyNotExecuted(stored, plan)}
      </header>
      ${
        points.length > 0 &&
        html`<h2>What to know</h2>
          <ul class="points">
            ${points}
          </ul>`
      }
      <h2>${status === 'executed' ? 'Everything it did' : 'Everything it would do'}</h2>
      ${groups.length === 0 ? html`<p>It changes nothing and sends nothing.</p>` : groups.map(groupSection)}
      ${isOpen && approvalForms(plan, viewer === stored.caller && !isPublic)}
      <footer><small>${inWords(plan.operation)} · ${plan.plan_id}</small></footer>`,
  };
}

function whyNotExecuted({ outcome }: StoredPlan, { status, expires_at }: Plan): Content {
  if (status === 'expired')
    return html`<p>It expired at ${timeElement(expires_at!)}, and was not executed.</p>`;
  if (!outcome || outcome.status === 'executed') return undefined;
  const { detail, conflicts = [] } = outcome.problem;
  return html`<p>${detail}</p>
    ${conflicts.map(({ message }) => html`<small>${message}</small>`)}`;
}

function groupSection(group: Group): Html {
  const isOpen = 'rows' in group && group.action === 'update' && group.count <= OPEN_ROWS;
  const delivery = Object.entries(('delivery' in group && group.delivery) || {})
    .filter(([, count]) => count > 0)
    .map(([state, count]) => html` <span class="tag">${count} ${state}</span>`);
  return html`<details ${isOpen && 'open'}>
    <summary>${titleOf(group)}${delivery}</summary>
    ${tableOf(group)}
  </details>`;
}

function approvalForms({ status, approval, links }: Plan, isProposer: boolean): Html {
  const isWaiting = status === 'awaiting_approval';
  const form = (action: string, label: string): Html =>
    html`<form method="post" action="${links!.self}/${action}">
      <button class="${action}">${label}</button>
    </form>`;
  const next = isProposer
    ? 'You proposed this plan, so someone else must approve it.'
    : 'Nothing has happened yet. Approving lets the proposer do exactly this, once.';
  return html`<section class="decision" aria-label="Decision">
    ${
      isWaiting
        ? html`<p><strong>Why it needs approval:</strong> ${approval.reasons.join(' ')}</p>
            <small>${next}</small>`
        : html`<p>Nothing has happened yet. The proposer can now execute this plan.</p>`
    }
    <div class="actions">
      ${isWaiting && !isProposer && form('approve', 'Approve')}
      ${form('reject', isProposer ? 'Withdraw' : 'Reject')}
    </div>
  </section>`;
}
