import { compare } from '../../lib/plan/compare/compare.js';
import { atOnce } from '../../lib/plan/pacing.js';
import { capture, column, insert, NOW, remove, table, update, write } from './captures.js';

const order = table('order', ['id', 'text']);
const line = table('line', ['order', 'text'], []);
const [A, B] = ['2000000001', '2000000002'];
const UUIDS = ['0b6f6a52-55a1-4c0e-9d55-0c1f4f0a7a11', '9e107d9d-372b-4b68-a6bd-81d3542a419d'];
const standIns = { [A]: 'order#1', [B]: 'order#2', [UUIDS[0]]: 'upload#1' };
const MINUTE = 60_000;
const DAY = 86_400_000;

const mail = (...texts: string[]) => ({
  effects: [
    {
      type: 'mail',
      kind: 'deferred' as const,
      cause: null,
      irreversible: true,
      items: texts.map((text) => ({ compared: JSON.stringify(text), shown: true })),
    },
  ],
});

/** The mismatches with a run that was made a minute after the preview. */
const verdicts = (planned, observed, plan = {}, run = {}) =>
  atOnce(
    compare(
      capture(planned, { standIns, ...plan }),
      capture(observed, { startedAt: NOW + MINUTE, endedAt: NOW + MINUTE, ...run }),
    ),
  ).map(({ kind, moved }) => `${moved ? 'stale' : 'diverged'} ${kind}`);

describe('a stand-in for the generated key 7', () => {
  it.each([
    ['as a foreign key', A, '7', true],
    ['not as another key', A, '8', false],
    ['in a URL', `/orders/${A}?v=2`, '/orders/7?v=2', true],
    ['not in a URL that differs elsewhere', `/orders/${A}?v=2`, '/orders/7?v=3', false],
    ['in a tree path', `3.${A}.`, '3.7.', true],
    ['not as the start of a longer number', `3.${A}.`, '3.70.', false],
    ['in a document', `{"id": ${A}}`, '{"id": 7}', true],
    ['padded with zeros', `INV-${A}`, 'INV-000007', true],
    ['padded in both runs', `INV-00${A}`, 'INV-000000000007', true],
    ['not as another padded key', `INV-${A}`, 'INV-000008', false],
    ['not as the provisional value itself', A, A, false],
  ])('stands %s', (_name, planned, observed, passes) => {
    const [plan, run] = [insert(order, [A, 'x']), insert(order, ['7', 'x'])];
    expect(verdicts([plan, insert(line, ['1', planned])], [run, insert(line, ['1', observed])])).toEqual(
      passes ? [] : ['diverged after'],
    );
    expect(verdicts([plan], [run], mail(planned), mail(observed))).toEqual(passes ? [] : ['diverged effect']);
  });
});

describe('a time, a minute after the preview,', () => {
  const iso = (ms) => new Date(ms).toISOString();
  const forms = {
    ISO: iso,
    PostgreSQL: (ms) => iso(ms).replace('T', ' ').replace('.000Z', '+00'),
    'a sentence': (ms) => `Due ${iso(ms)}.`,
    milliseconds: String,
    seconds: (ms) => String(ms / 1000),
  };
  describe.each(Object.entries(forms))('as %s', (_form, format) => {
    it.each([
      ['may stay', 0, []],
      ['may be a minute later', MINUTE, []],
      ['may not be two minutes later', 2 * MINUTE, ['diverged after']],
      ['may not be a day later', DAY, ['diverged after']],
      ['may not be earlier', -MINUTE, ['diverged after']],
    ])('%s', (_name, shift, expected) => {
      const at = (ms) => [insert(order, ['1', format(ms)])];
      expect(verdicts(at(NOW + 7 * DAY), at(NOW + 7 * DAY + shift))).toEqual(expected);
    });
  });
});

describe('rows', () => {
  const [a, b, c] = [
    ['1', 'a'],
    ['1', 'b'],
    ['1', 'c'],
  ];
  const seen = table('user', ['id', 'name', column('seen', { ignored: true })]);
  const family = (first, second, swapped = false) => [
    insert(order, [first, 'x'], [second, 'y']),
    insert(line, [swapped ? second : first, 'of x'], [swapped ? first : second, 'of y']),
  ];
  it.each([
    ['inserts match in any order', [insert(line, a, b)], [insert(line, b, a)], []],
    ['one insert does not answer for two', [insert(line, a, a)], [insert(line, a)], ['diverged missing']],
    ['a repeated insert is unexpected', [insert(line, a)], [insert(line, a, a)], ['diverged unexpected']],
    ['children keep their parents', family(A, B), family('7', '8'), []],
    [
      'children may not swap parents',
      family(A, B),
      family('7', '8', true),
      ['diverged after', 'diverged after'],
    ],
    [
      'a made-up UUID is the same everywhere',
      [insert(order, [UUIDS[0], `/f/${UUIDS[0]}`])],
      [insert(order, [UUIDS[1], `/f/${UUIDS[1]}`])],
      [],
    ],
    ['NULL is not empty text', [insert(order, ['1', null])], [insert(order, ['1', ''])], ['diverged after']],
    [
      'leading zeros count in a known value',
      [insert(order, ['1', '007'])],
      [insert(order, ['1', '7'])],
      ['diverged after'],
    ],
    [
      'an amount may not grow',
      [insert(order, ['1', '100'])],
      [insert(order, ['1', '101'])],
      ['diverged after'],
    ],
    [
      'an unknown may be anything',
      [write(order, [{ before: null, after: a, unknown: [1] }])],
      [insert(order, b)],
      [],
    ],
    ['another before value is stale', [update(order, a, b)], [update(order, c, b)], ['stale before']],
    ['another after value is a divergence', [update(order, a, b)], [update(order, a, c)], ['diverged after']],
    ['a row that is gone is stale', [remove(order, a)], [], ['stale missing']],
    ['a row that now matches is stale', [], [remove(order, a)], ['stale unexpected']],
    [
      'an ignored column may move',
      [update(seen, [...a, 'mon'], [...b, 'mon'])],
      [update(seen, [...a, 'tue'], [...b, 'tue'])],
      [],
    ],
  ])('%s', (_name, planned, observed, expected) => {
    expect(verdicts(planned, observed)).toEqual(expected);
  });

  const traced = (more = {}) => ({
    traces: [{ table: 'order', statement: 's', parameters: '[1]', readsRows: false, outcome: 1, ...more }],
  });
  it.each([
    ['the same statement changes fewer rows', { outcome: 0 }, 'stale missing'],
    ['the handler sends other values', { parameters: '[2]' }, 'diverged missing'],
    ['the handler sends another statement', { statement: 't' }, 'diverged missing'],
  ])('tells stale from diverged when %s', (_name, run, expected) => {
    expect(verdicts([remove(order, a)], [], traced(), traced(run))).toEqual([expected]);
  });

  it('matches effects one to one, in any order', () => {
    expect(verdicts([], [], mail('a', 'b'), mail('b', 'a'))).toEqual([]);
    expect(verdicts([], [], mail('a', 'a'), mail('a'))).toEqual(['diverged effect']);
    expect(verdicts([], [], {}, mail('a'))).toEqual(['diverged effect']);
  });
});
