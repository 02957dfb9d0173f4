import type { Severity } from '../../plan/issue.js';
import type { Plan } from '../../plan/plan.js';
import { html, type Html } from './html.js';
import { changeTitle, effectTitle } from './wording.js';

type Tone = 'danger' | 'caution' | 'plain';

/** The list items that an approver must not miss, the most serious first. */
export function highlights({ validation, changes, effects, assumptions }: Plan): Html[] {
  const issues = (wanted: Severity, tone: Tone, label: string): Html[] =>
    validation
      .filter(({ severity }) => severity === wanted)
      // The repair of a note is addressed to the app's developer.
      .map(({ message, repair }) => highlight(tone, label, message, wanted === 'info' ? null : repair));
  const irreversible = effects.filter((group) => group.irreversible);
  const derived = effects.filter(({ kind }) => kind === 'derived');
  return [
    ...issues('error', 'danger', 'Blocker'),
    ...irreversible.map((group) => highlight('danger', 'Cannot be undone', effectTitle(group))),
    ...issues('warning', 'caution', 'Warning'),
    ...changes.flatMap((group) => {
      const { cause } = group;
      if (cause.type === 'direct') return [];
      const text = `${changeTitle(group)}, as a result of the change to ${cause.from}`;
      return cause.type === 'cascade'
        ? highlight('caution', 'Cascade', text)
        : highlight('plain', 'Trigger', text, `By the database's trigger ${cause.name}.`);
    }),
    ...derived.map((group) => highlight('plain', 'Consequence', effectTitle(group))),
    ...assumptions.map(({ dependency, message }) =>
      highlight('plain', 'Assumption', message, `Depends on ${dependency}.`),
    ),
    ...issues('info', 'plain', 'Note'),
  ];
}

function highlight(tone: Tone, label: string, text: string, more?: string | null): Html {
  return html`<li>
    <span class="tag ${tone}">${label}</span>
    <div>${text}${more && html`<small>${more}</small>`}</div>
  </li>`;
}
