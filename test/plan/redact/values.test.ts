import fc from 'fast-check';
import { decode, encode, UnserializableError } from '../../../lib/plan/plain-data.js';
import { toValue } from '../../../lib/plan/redact/values.js';
import { Readable } from 'node:stream';
import { column } from '../captures.js';

describe('a value loses nothing', () => {
  it.each([
    ['text', '9007199254740993', '9007199254740993'],
    ['text', null, null],
    ['boolean', 'f', false],
    ['number', '-1.5e-07', -1.5e-7],
    ['number', 'NaN', 'NaN'],
    ['number', '-Infinity', '-Infinity'],
    ['number', '-0', '-0'],
    ['timestamp', '2027-01-02 12:00:00.123456+05:30', '2027-01-02T06:30:00.123456Z'],
    ['timestamp', '2027-01-02 12:00:00', '2027-01-02T12:00:00.000'],
    ['timestamp', 'infinity', 'infinity'],
    ['timestamp', '0044-03-15 12:00:00+00 BC', '0044-03-15 12:00:00+00 BC'],
    ['json', '{"a": [1.50, "9007199254740993", null]}', { a: [1.5, '9007199254740993', null] }],
    ['json', 'null', { $json: 'null' }],
    ['json', '[9007199254740993]', { $json: '[9007199254740993]' }],
    ['json', '1e400', { $json: '1e400' }],
    ['json', '{"$hidden": true}', { $json: '{"$hidden": true}' }],
    ['json', '{"\\u0024hidden": true}', { $json: '{"\\u0024hidden": true}' }],
  ] as const)('%s %s', (kind, cell, expected) => {
    expect(toValue(column('c', { kind }), cell)).toEqual(expected);
  });

  it.each([
    ['text', '{}', []],
    ['text', '{a,NULL,"NULL","","b,\\"{c}\\\\"}', ['a', null, 'NULL', '', 'b,"{c}\\']],
    [
      'number',
      '{{1,2},{3,NULL}}',
      [
        [1, 2],
        [3, null],
      ],
    ],
    ['number', '[0:1]={1,2}', '[0:1]={1,2}'],
    ['json', '{"{\\"a\\": 1}","null"}', [{ a: 1 }, { $json: 'null' }]],
  ] as const)('%s[] %s', (kind, cell, expected) => {
    expect(toValue(column('c', { kind, array: true }), cell)).toEqual(expected);
  });

  it('even when it holds a very long string', () => {
    const text = 'x'.repeat(12_000_000);
    expect(toValue(column('c', { kind: 'json' }), `"${text}"`) === text).toBe(true);
    expect(toValue(column('c', { array: true }), `{"${text}"}`)![0] === text).toBe(true);
  });
});

describe('plain data', () => {
  const stored = <T>(value: T) => decode(JSON.parse(JSON.stringify(encode(value)))) as T;

  it.each([
    ['numbers that JSON lacks', [NaN, -Infinity, -0, 2n ** 70n]],
    ['undefined', { a: undefined, b: [undefined] }],
    ['a buffer', Buffer.from([0, 255])],
    ['a map of arrays', new Map([[[1], [[2]]]])],
    ['an array that looks like a tag', ['date', 'x']],
    ['a field called pipe', { pipe: 'steel' }],
    ['a key called __proto__', JSON.parse('{"__proto__": {"a": 1}}')],
  ])('keeps %s', (_name, value) => {
    expect(stored(value)).toEqual(value);
  });

  it('keeps any data', () => {
    const data = fc.anything({ withBigInt: true, withDate: true, withMap: true, withSet: true });
    fc.assert(
      fc.property(data, (value) => {
        expect(stored(value)).toEqual(value);
      }),
      { seed: 1 },
    );
  });

  it('keeps cycles', () => {
    const team = { members: [] as { team: object }[] };
    team.members.push({ team });
    const copy = stored(team);
    expect(copy.members[0].team).toBe(copy);
  });

  it.each([
    ['a function', () => 1],
    ['a symbol', Symbol('s')],
    ['a Promise', Promise.resolve()],
    ['a Readable', Readable.from([])],
  ])('refuses %s', (name, value) => {
    expect(() => encode({ value })).toThrow(new UnserializableError(name));
  });
});
