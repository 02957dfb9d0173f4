import type { Severity } from '../../plan/issue.js';
import type { Plan } from '../../plan/plan.js';
import { html, type Html } from './html.js';
import { changeTitle, effectTitle } from './wording.js';

type Tone = 'danger' | 'caution' | 'plain';

/** What an approver would regret having missed, the gravest first. */
export function attention({ validation, changes, effects, assumptions }: Plan): Html[] {
  const issues = (wanted: Severity, tone: Tone, label: string): Html[] =>
    validation
      .filter(({ severity }) => severity === wanted)
      // The repair of a note is addressed to the app's developer.
      .map(({ message, repair }) => point(tone, label, message, wanted === 'info' ? null : repair));
  return [
    ...issues('error', 'danger', 'Blocker'),
    ...effects
      .filter(({ irreversible }) => irreversible)
      .map((group) => point('danger', 'Cannot be undone', effectTitle(group))),
    ...issues('warning', 'caution', 'Warning'),
    ...changes.flatMap((group) =>
      group.cause.type === 'cascade'
        ? point(
            'caution',
            'Cascade',
            `${changeTitle(group)}, as a result of the change to ${group.cause.from}`,
          )
        : [],
    ),
    ...effects
      .filter(({ kind }) => kind === 'derived')
      .map((group) => point('plain', 'Consequence', effectTitle(group))),
    ...assumptions.map(({ dependency, message }) =>
      point('plain', 'Assumption', message, `Depends on ${dependency}.`),
    ),
    ...issues('info', 'plain', 'Note'),
  ];
}

function point(tone: Tone, label: string, text: string, more?: string | null): Html {
  return html`<li>
    <span class="tag ${tone}">${label}</span>
    <div>${text}${more && html`<small>${more}</small>`}</div>
  </li>`;
}
