import type { Execution, Plan } from '../../lib/plan/plan.js';
import { renderPlan } from '../../lib/plan/render.js';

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
});
