import fc from 'fast-check';
import { argumentsOf, has, type Rule } from '../../nest/dto/rules.js';

const INT4 = 2 ** 31 - 1;

function boundsOf(rules: readonly Rule[]): [min: number, max: number] {
  const degrees = has(rules, 'isLatitude') ? [90] : has(rules, 'isLongitude') ? [180] : [];
  const lower = [...argumentsOf(rules, 'min'), ...degrees.map((limit) => -limit)];
  const upper = [...argumentsOf(rules, 'max'), ...degrees];
  const min = Math.max(...lower, has(rules, 'isPositive') ? 0 : -Infinity);
  const max = Math.min(...upper, has(rules, 'isNegative') ? 0 : Infinity);
  // Where the rules set no bound, values stay within the range of an `integer` column.
  return [
    Number.isFinite(min) ? min : max > -INT4 ? -INT4 : max - INT4,
    Number.isFinite(max) ? max : min < INT4 ? INT4 : min + INT4,
  ];
}

export function numbersFor(rules: readonly Rule[]): fc.Arbitrary<number>[] {
  const [min, max] = boundsOf(rules);
  const multiples = (step: number, scale = 1): fc.Arbitrary<number>[] => {
    const low = Math.max(Math.ceil((min * scale) / step), Number.MIN_SAFE_INTEGER) + 0;
    const high = Math.min(Math.floor((max * scale) / step), Number.MAX_SAFE_INTEGER) + 0;
    if (!(low <= high)) return [];
    // Small values are favoured, since they are the ones that match the ids and amounts in a test's rows.
    const origin = Math.min(Math.max(0, low), high);
    const small = fc.integer({ min: Math.max(low, origin - 20), max: Math.min(high, origin + 20) });
    const counts = fc.oneof({ withCrossShrink: true }, small, fc.integer({ min: low, max: high }));
    return [counts.map((count) => (count * step) / scale)];
  };

  const divisors = argumentsOf(rules, 'isDivisibleBy');
  if (divisors.length > 0) return multiples(divisors.reduce((a, b) => Math.abs(a * b), 1));
  if (has(rules, 'isInt')) return multiples(1);
  const [options] = argumentsOf<{ maxDecimalPlaces?: number }>(rules, 'isNumber');
  const places = Math.min(options?.maxDecimalPlaces ?? (max - min < 0.1 ? 6 : 2), 6);
  const edges = max - min <= 1 ? [fc.constantFrom(min, max)] : [];
  return [...multiples(1), ...multiples(1, 10 ** places), ...edges];
}

/** Numbers just outside the bounds, or just beside a valid one. */
export function numbersNear(rules: readonly Rule[], valid: number): number[] {
  const tooSmall = argumentsOf(rules, 'min').map((n) => n - 1);
  const tooLarge = argumentsOf(rules, 'max').map((n) => n + 1);
  return [...tooSmall, ...tooLarge, valid + 1, valid + 0.5, valid - 0.5, valid + 1 / 1024, 0 - valid];
}
