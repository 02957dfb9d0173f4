import type { Type } from '@nestjs/common';
import fc from 'fast-check';
import { fieldsOf } from '../../nest/dto/rules.js';
import { validBodies, type Overrides } from './bodies.js';
import { nearMisses, unbreakable } from './near-misses.js';
import { DtoValidator } from './validator.js';

export interface ArbitraryForOptions<T> {
  /** `'valid'`, the default, breaks no rule. `'nearly'` breaks exactly one. `'mixed'` gives both, mostly valid. */
  readonly validity?: 'valid' | 'nearly' | 'mixed';
  /** Your own values for a property. They must pass its rules, and `'nearly'` leaves them alone. */
  readonly overrides?: { readonly [K in keyof T]?: fc.Arbitrary<unknown> };
  /** The `transformOptions` of your ValidationPipe, such as `{ enableImplicitConversion: true }`. */
  readonly transformOptions?: object;
}

/**
 * Request bodies, as plain JSON, built from a DTO's class-validator decorators and checked by class-validator.
 * Throws at once, with the override to add, when it cannot satisfy a decorator. Ignores asynchronous validators.
 */
export function arbitraryFor<T extends object>(
  dto: Type<T>,
  { validity = 'valid', overrides = {}, transformOptions }: ArbitraryForOptions<T> = {},
): fc.Arbitrary<Record<string, unknown>> {
  if (typeof dto !== 'function' || fieldsOf(dto).length === 0) {
    const name = typeof dto === 'function' ? dto.name : String(dto);
    const message = `arbitraryFor found no class-validator decorator on ${name}. Pass a DTO class, or use fc.record.`;
    throw Object.assign(new Error(message), { code: 'dto_without_rules' });
  }
  const validator = new DtoValidator(transformOptions);
  const valid = validBodies(dto, overrides as Overrides, { validator, ancestors: [] });
  if (validity === 'valid') return valid;

  const nearly = nearMisses(dto, valid, overrides as Overrides, validator);
  if (validity === 'mixed') {
    return nearly ? fc.oneof({ withCrossShrink: true }, { arbitrary: valid, weight: 3 }, nearly) : valid;
  }
  if (!nearly) throw unbreakable(dto);
  return nearly;
}
