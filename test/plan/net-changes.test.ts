import { column, fold, insert, remove, table, update, write } from './captures.js';

const item = table('item', ['id', 'name']);
const keyless = table('log', ['id', 'name'], []);
const soft = table('post', ['id', column('deleted', { role: 'deletedAt' })]);
const random = table('link', ['id', column('slug', { volatile: true }), column('url', { inputs: [1] })]);
const cascade = { cause: { type: 'cascade', from: 'owner' } } as const;
const row = (text: string) => text.split(' ');

const lines = (writes) =>
  fold(writes).flatMap(({ action, softDelete, cause, items }) =>
    items.map(({ before, after, unknown }) =>
      [
        softDelete ? 'soft-delete' : action,
        before?.join(' '),
        after?.join(' '),
        cause.type === 'cascade' && cause.from,
        unknown && `unknown ${unknown.join()}`,
      ]
        .filter(Boolean)
        .join(' | '),
    ),
  );

describe('net changes', () => {
  it.each([
    [
      'insert then update is one insert',
      [insert(item, row('1 a')), update(item, row('1 a'), row('1 b'))],
      ['insert | 1 b'],
    ],
    ['insert then delete is nothing', [insert(item, row('1 a')), remove(item, row('1 a'))], []],
    [
      'two updates are one',
      [update(item, row('1 a'), row('1 b')), update(item, row('1 b'), row('1 c'))],
      ['update | 1 a | 1 c'],
    ],
    [
      'an update that is undone is nothing',
      [update(item, row('1 a'), row('1 b')), update(item, row('1 b'), row('1 a'))],
      [],
    ],
    [
      'update then delete deletes the original',
      [update(item, row('1 a'), row('1 b')), remove(item, row('1 b'))],
      ['delete | 1 a'],
    ],
    [
      'delete then insert under one key is an update',
      [remove(item, row('1 a')), insert(item, row('1 b'))],
      ['update | 1 a | 1 b'],
    ],
    ['putting back the same row is nothing', [remove(item, row('1 a')), insert(item, row('1 a'))], []],
    [
      'delete, insert, delete is one delete',
      [remove(item, row('1 a')), insert(item, row('1 b')), remove(item, row('1 b'))],
      ['delete | 1 a'],
    ],
    [
      'a row is followed through a change of key',
      [update(item, row('1 a'), row('2 a')), update(item, row('2 a'), row('2 b'))],
      ['update | 1 a | 2 b'],
    ],
    [
      'rows that swap keys in one statement keep their own histories',
      [
        insert(item, row('1 a')),
        write(item, [
          { before: row('1 a'), after: row('2 a') },
          { before: row('2 b'), after: row('1 b') },
        ]),
      ],
      ['insert | 2 a', 'update | 2 b | 1 b'],
    ],
    [
      'equal rows without a key are counted',
      [insert(keyless, row('1 a'), row('1 a')), remove(keyless, row('1 a'))],
      ['insert | 1 a'],
    ],
    [
      'a delete has the cause of the statement that deleted',
      [update(item, row('1 a'), row('1 b')), write(item, [{ before: row('1 b'), after: null }], cascade)],
      ['delete | 1 a | owner'],
    ],
    [
      'setting the delete date is a soft delete',
      [update(soft, ['1', null], row('1 now'))],
      ['soft-delete | 1  | 1 now'],
    ],
    ['clearing it is an update', [update(soft, row('1 now'), ['1', null])], ['update | 1 now | 1 ']],
    [
      'what is generated from a volatile column is unknown too',
      [insert(random, row('1 x /x'))],
      ['insert | 1 x /x | unknown 1,2'],
    ],
    [
      'an unknown becomes known when it is overwritten',
      [
        write(item, [{ before: null, after: row('1 x'), unknown: [1] }]),
        update(item, row('1 x'), row('1 b')),
      ],
      ['insert | 1 b'],
    ],
  ])('%s', (_name, writes, expected) => {
    expect(lines(writes)).toEqual(expected);
  });

  it('lists an assigned hidden column whether or not it changed, so that a guess learns nothing', () => {
    const user = table('user', ['id', 'name', 'city', column('pin', { shown: false })]);
    const rows = [{ before: row('1 a Oslo 7'), after: row('1 b Oslo 7') }];
    expect(fold([write(user, rows, { assigned: [1, 2, 3] })])[0].columns).toEqual([1, 3]);
  });
});
