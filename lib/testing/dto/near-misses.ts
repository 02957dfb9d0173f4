import type { Type } from '@nestjs/common';
import fc from 'fast-check';
import { fieldsOf, type DtoField } from '../../nest/dto/rules.js';
import { nestedTypesOf } from '../../nest/dto/shape.js';
import { withoutUndefined, type Overrides } from './bodies.js';
import { nearMissesOf } from './candidates.js';
import { satisfying } from './satisfying.js';
import type { Body, DtoValidator } from './validator.js';

function nestedMisses(field: DtoField, value: unknown): unknown[] {
  if (typeof value !== 'object' || value === null) return [];
  if (Array.isArray(value)) {
    const [first, ...rest] = value as unknown[];
    return nestedMisses(field, first).map((miss) => [miss, ...rest]);
  }
  return nestedTypesOf(field).flatMap(({ dto }) => editsOf(fieldsOf(dto), value as Body));
}

/** Copies of the body that differ from it in one place. */
function editsOf(fields: readonly DtoField[], body: Body): Body[] {
  return fields.flatMap((field) =>
    [...nearMissesOf(field.rules, body[field.key]), ...nestedMisses(field, body[field.key])].map((miss) =>
      withoutUndefined({ ...body, [field.key]: miss }),
    ),
  );
}

export function unbreakable(dto: Type<object>): Error {
  const message =
    `arbitraryFor found no body that breaks exactly one rule of ${dto.name}. ` +
    "Overridden properties are never broken: remove an override, or use validity: 'valid'.";
  return Object.assign(new Error(message), { code: 'dto_unbreakable' });
}

/** Valid bodies with one edit that breaks exactly one rule, or undefined when there are none. */
export function nearMisses(
  dto: Type<object>,
  valid: fc.Arbitrary<Body>,
  overrides: Overrides,
  validator: DtoValidator,
): fc.Arbitrary<Body> | undefined {
  const fields = fieldsOf(dto).filter(({ property }) => !overrides[property]);
  if (fields.length === 0) return undefined;
  const edited = fc.tuple(valid, fc.constantFrom(...fields), fc.nat(9999)).map(([body, field, pick]) => {
    const edits = editsOf([field], body);
    return edits[pick % edits.length] ?? body;
  });
  const breaksOneRule = (body: Body): boolean => validator.breaksExactly(1, dto, body);
  return satisfying(edited, breaksOneRule, () => unbreakable(dto));
}
