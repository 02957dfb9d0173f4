import fc from 'fast-check';
import type { Rule } from '../../nest/dto/rules.js';
import { lengthsOf } from '../../nest/dto/shape.js';
import { formatsFor } from './formats.js';

const LONGEST_GENERATED = 10_000;

export function formattedStringsFor(rules: readonly Rule[]): fc.Arbitrary<string>[] {
  const [min, max] = lengthsOf(rules);
  return rules.flatMap((rule) => formatsFor(rule, min, max));
}

export function stringsFor(rules: readonly Rule[]): fc.Arbitrary<string>[] {
  const [minLength, max] = lengthsOf(rules);
  if (minLength > max) return [];
  const lengths = { minLength, maxLength: Math.min(max, minLength + 12) };
  const ascii = fc.string(lengths);
  const wide = fc.string({ ...lengths, unit: fc.constantFrom('a', 'é', 'ß', '中', '😀', ' ', "'") });
  const longest = max <= LONGEST_GENERATED ? [ascii.map((text) => text.padEnd(max, 'a'))] : [];
  return [fc.oneof({ withCrossShrink: true }, { arbitrary: ascii, weight: 6 }, wide, ...longest)];
}

/** Strings one character too short or too long, or just out of format. */
export function stringsNear(rules: readonly Rule[], valid: string): string[] {
  const [min, max] = lengthsOf(rules);
  return [
    ...(min > 0 ? [valid.slice(0, min - 1)] : []),
    ...(max <= LONGEST_GENERATED ? [valid.padEnd(max + 1, 'a'), valid.padStart(max + 1, 'a')] : []),
    `${valid} `,
    `!${valid.slice(1)}`,
    '',
  ];
}
