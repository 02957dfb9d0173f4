import fc from 'fast-check';
import { argumentsOf, has, type Rule } from '../../nest/dto/rules.js';
import { choicesOf, NUMERIC, sizesOf } from '../../nest/dto/shape.js';
import { dateLimits, datesFor, DAY } from './formats.js';
import { numbersFor, numbersNear } from './numbers.js';
import { formattedStringsFor, stringsFor, stringsNear } from './strings.js';

/** A generator of values for one property. Its values may still have to be filtered by the property's rules. */
export type Candidate = fc.Arbitrary<unknown>;

function objects(): Candidate {
  const values = fc.oneof(fc.nat(100), fc.string(), fc.boolean());
  const keys = fc.constantFrom('a', 'b', 'c');
  return fc.dictionary(keys, values, { maxKeys: 3 }).map((object) => ({ ...object }));
}

/** Candidates for a value that is not a list. The `declared` type matters only where the rules imply no type. */
export function candidatesFor(rules: readonly Rule[], declared: unknown): Candidate[] {
  const choices = choicesOf(rules);
  if (choices.length > 0) return [fc.constantFrom(...choices)];
  if (has(rules, 'isEmpty')) return [fc.constantFrom(undefined, null)];
  if (has(rules, 'isDate', 'minDate', 'maxDate')) return datesFor(rules);
  if (has(rules, 'isBoolean')) return [fc.boolean()];
  if (has(rules, ...NUMERIC)) {
    const numbers = numbersFor(rules);
    return has(rules, 'isString') || declared === String
      ? [...numbers, ...numbers.map((n) => n.map(String))]
      : numbers;
  }
  if (has(rules, 'isObject', 'isNotEmptyObject')) return [objects()];
  const formatted = formattedStringsFor(rules);
  if (formatted.length > 0) return formatted;
  if (has(rules, 'isString', 'isLength', 'minLength', 'maxLength') || declared === String)
    return stringsFor(rules);
  if (declared === Number) return numbersFor(rules);
  if (declared === Boolean) return [fc.boolean()];
  if (declared === Date) return datesFor(rules);
  return [fc.oneof(...stringsFor(rules), ...numbersFor(rules))];
}

export function arraysOf(item: Candidate, rules: readonly Rule[]): Candidate[] {
  const required = argumentsOf<unknown[]>(rules, 'arrayContains').flat();
  const [min, max] = sizesOf(rules);
  const minLength = Math.max(0, min - required.length);
  const maxLength = Math.min(max - required.length, minLength + 4);
  if (minLength > maxLength) return [];
  // Not fc.uniqueArray, which loops when there are fewer distinct values than `minLength`.
  const arrays = has(rules, 'arrayUnique')
    ? fc
        .array(item, { minLength, maxLength: maxLength + 4 * minLength, size: 'max' })
        .map((items) => [...new Set(items)].slice(0, maxLength))
    : fc.array(item, { minLength, maxLength });
  return [arrays.map((items) => [...required, ...items])];
}

/** Small departures from a valid value. The caller keeps those that break exactly one rule. */
export function nearMissesOf(rules: readonly Rule[], valid: unknown): unknown[] {
  const notEqual = argumentsOf<unknown>(rules, 'notEquals');
  const notIn = argumentsOf<unknown[]>(rules, 'isNotIn').flat();
  return [...near(rules, valid), ...notEqual, ...notIn, undefined, null, 'a', 1, true, {}];
}

function near(rules: readonly Rule[], valid: unknown): unknown[] {
  if (typeof valid === 'number') return numbersNear(rules, valid);
  if (typeof valid === 'string') {
    const tooEarly = dateLimits(rules, 'minDate').map((at) => new Date(at - 1).toISOString());
    const tooLate = dateLimits(rules, 'maxDate').map((at) => new Date(at + DAY).toISOString());
    return [...tooEarly, ...tooLate, ...stringsNear(rules, valid)];
  }
  if (!Array.isArray(valid) || valid.length === 0) return [];
  const items: unknown[] = valid;
  const [first, ...rest] = items;
  const [min, max] = sizesOf(rules);
  return [
    items.slice(0, Math.max(0, min - 1)),
    ...(max <= 1000 ? [Array.from({ length: max + 1 }, (_, at) => items[at % items.length])] : []),
    [first, ...items],
    first,
    ...nearMissesOf(rules, first).map((miss) => [miss ?? null, ...rest]),
  ];
}
