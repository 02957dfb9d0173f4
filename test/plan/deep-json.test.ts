import fc from 'fast-check';
import { stringifyDeep } from '../../lib/plan/deep-json.js';
import { canonicalJson, searchableText } from '../../lib/plan/json.js';
import { isDeeper, isDeeperText } from '../../lib/plan/nesting.js';

it('writes what JSON.stringify does', () => {
  const values = fc.anything({ withDate: true, withSparseArray: true, withMap: true });
  fc.assert(
    fc.property(values, (value) => {
      expect(stringifyDeep(value, (item) => item)).toBe(JSON.stringify(value));
    }),
  );
});

it('writes a value of any depth', () => {
  const json = `${'{"a":['.repeat(50_000)}"2027-01-04"${']}'.repeat(50_000)}`;
  expect([canonicalJson(JSON.parse(json)), searchableText(JSON.parse(json))]).toEqual([json, json]);
});

it('finds the same depth in a value and in its text', () => {
  fc.assert(
    fc.property(fc.json(), fc.nat(4), (json, limit) => {
      expect(isDeeperText(json, limit)).toBe(isDeeper(JSON.parse(json), limit));
    }),
  );
});
