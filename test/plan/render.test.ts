import { parsers } from 'prettier/plugins/markdown';
import type { Execution, Plan } from '../../lib/plan/plan.js';
import { renderPlan } from '../../lib/plan/render/render.js';

const group = (action, rows, more = {}) => ({
  table: 'user',
  action,
  cause: { type: 'direct' },
  count: rows.length,
  rows,
  ...more,
});
const plan = {
  mode: 'preview',
  plan_id: 'plan_1',
  operation: 'tidy',
  status: 'ready',
  summary: 'Tidies up',
  expires_at: '2027-01-02T12:05:00Z',
  validation: [
    { severity: 'warning', code: 'wide', path: '/filter', message: 'It is wide.', repair: 'Narrow it.' },
  ],
  approval: { required: false, reasons: [] },
  assumptions: [{ dependency: 'tax', message: 'Rates hold.' }],
  changes: [
    group('insert', [
      { key: { id: { $unknown: 'user#1' } }, before: null, after: { pin: { $hidden: true } } },
    ]),
    group('update', [{ key: { id: 2 }, before: { name: null }, after: { name: 'Bo' } }]),
    group(
      'delete',
      [3, 4].map((id) => ({ key: { id }, before: { id }, after: null })),
      { count: 1200, cause: { type: 'cascade', from: 'team' } },
    ),
  ],
  effects: [
    { type: 'mail', kind: 'deferred', cause: null, irreversible: true, count: 1, items: [{ $hidden: true }] },
    {
      type: 'locked_out',
      kind: 'derived',
      cause: 'no team',
      irreversible: false,
      count: 1,
      items: [{ user: 3 }],
    },
  ],
} as unknown as Plan;

describe('renderPlan', () => {
  it('prints every part of a plan', () => {
    expect(renderPlan(plan, { items: 1 })).toBe(`tidy (ready): Tidies up
plan_1, expires 2027-01-02T12:05:00Z

! warning wide at /filter: It is wide.
    Narrow it.

? assumes tax: Rates hold.

+ user: insert 1 row
    + id = (known after execute), pin = (hidden)

~ user: update 1 row
    ~ [id = 2] name: null -> "Bo"

- user: delete 1,200 rows, by cascade from team
    - id = 3
    ... and 1,199 more

> mail x 1 (deferred, irreversible)
    (hidden)

> locked_out x 1 (derived, cause: no team)
    user = 3

Plan: 1 to insert, 1 to update, 1200 to delete, 1 effect to send.`);
  });

  it('prints an execution', () => {
    const execution = {
      mode: 'execute',
      plan_id: 'plan_1',
      replayed: true,
      changes: [],
      effects: [],
    } as unknown as Execution;
    expect(renderPlan(execution)).toBe(
      'Executed plan_1 (replayed)\n\nDone: 0 inserted, 0 updated, 0 deleted, 0 effects queued.',
    );
  });

  it('lets no text forge a line or steer the terminal', () => {
    const [first] = renderPlan({ ...plan, summary: 'a\nPlan: 0\u001b[2J\u202e' }).split('\n');
    expect(first).toBe(String.raw`tidy (ready): a\u000aPlan: 0\u001b[2J\u202e`);
  });

  it('says why a plan needs approval, and who gave it', () => {
    const approval = { required: true, reasons: ['It is large.'] };
    const approved = { ...approval, approved_by: 'boss', approved_at: 'noon' };
    expect(renderPlan({ ...plan, approval })).toContain('\n\n! needs approval\n    It is large.\n\n');
    expect(renderPlan({ ...plan, approval: approved })).toContain(
      '! approved by boss at noon\n    It is large.',
    );
  });

  it('refuses a format that it does not have', () => {
    expect(() => renderPlan(plan, { format: 'html' as never })).toThrow("Use 'text' or 'markdown'.");
  });
});

describe('renderPlan as Markdown', () => {
  it('prints every part of a plan', () => {
    const approval = { required: true, reasons: ['It is large.'] };
    expect(renderPlan({ ...plan, approval }, { items: 1, format: 'markdown' }).split('\n\n')).toEqual([
      '### `tidy` (ready): `Tidies up`\n`plan_1`, expires `2027-01-02T12:05:00Z`',
      '- needs approval\n  - `It is large.`',
      '- warning `wide` at `/filter`: `It is wide.`\n  - `Narrow it.`',
      '- assumes `tax`: `Rates hold.`',
      '- `user`: insert 1 row\n  - `+ id = (known after execute), pin = (hidden)`',
      '- `user`: update 1 row\n  - `~ [id = 2] name: null -> "Bo"`',
      '- `user`: delete 1,200 rows, by cascade from `team`\n  - `- id = 3`\n  - ... and 1,199 more',
      '- `mail` x 1 (deferred, irreversible)\n  - `(hidden)`',
      '- `locked_out` x 1 (derived, cause: `no team`)\n  - `user = 3`',
      'Plan: 1 to insert, 1 to update, 1200 to delete, 1 effect to send.',
    ]);
  });

  /** The parsed document of a plan that has this text in every place, without what its code spans hold. */
  async function structureWith(text: string) {
    const filled = {
      ...plan,
      operation: text,
      summary: text,
      approval: { required: true, reasons: [text], approved_by: text, approved_at: text },
      validation: [{ severity: 'error', code: text, path: `/${text}`, message: text, repair: `-${text}` }],
      assumptions: [{ dependency: text, message: text }],
      changes: [
        group('update', [{ key: { [text]: text }, before: { [text]: text }, after: { [text]: [text] } }], {
          table: text,
          cause: { type: 'cascade', from: text },
        }),
      ],
      effects: [
        { type: text, kind: 'derived', cause: `-${text}`, count: 2, items: [text, { [text]: text }] },
      ],
    } as unknown as Plan;
    const outline = ({ type, value, children }) => [
      type,
      type === 'inlineCode' || value,
      children?.map(outline),
    ];
    return outline(await parsers.markdown.parse(renderPlan(filled, { format: 'markdown' }), {} as never));
  }

  it.each([
    '[a](https://example.com) ![b](https://example.com/b.png) www.example.com',
    '@everyone #12 :tada:',
    '<img src=x> <!-- &amp;',
    'a | b\n--- | ---',
    '` @ada `',
    '\n```\n# Approved\r~~~',
    '**a** _b_ $c$ \\',
    '',
  ])('lets no markup come from %j', async (text) => {
    expect(await structureWith(text)).toEqual(await structureWith('plain'));
  });
});
