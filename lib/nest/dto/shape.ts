import type { Type } from '@nestjs/common';
import { argumentsOf, fieldsOf, has, peers, type DtoField, type Rule } from './rules.js';

export interface NestedType {
  readonly dto: Type<object>;
  /** The discriminator that selects this class. */
  readonly tag: Readonly<Record<string, string>>;
}

export const ARRAY_RULES = [
  'isArray',
  'arrayNotEmpty',
  'arrayMinSize',
  'arrayMaxSize',
  'arrayUnique',
  'arrayContains',
  'arrayNotContains',
];

/** The rules that imply a number. */
export const NUMERIC = [
  'isInt',
  'isNumber',
  'min',
  'max',
  'isPositive',
  'isNegative',
  'isDivisibleBy',
  'isLatitude',
  'isLongitude',
];

function reflectedType({ dto, property }: DtoField): unknown {
  return Reflect.getMetadata('design:type', dto.prototype as object, property);
}

export function declaredType(field: DtoField): unknown {
  const { dto, property } = field;
  const metadata = peers.load().transforms.findTypeMetadata(dto, property);
  return metadata?.typeFunction?.({ newObject: {}, object: {}, property }) ?? reflectedType(field);
}

export function nestedTypesOf(field: DtoField): NestedType[] {
  const discriminator = peers.load().transforms.findTypeMetadata(field.dto, field.property)
    ?.options?.discriminator;
  if (discriminator) {
    return discriminator.subTypes.map(({ name, value }) => ({
      dto: value,
      tag: { [discriminator.property]: name },
    }));
  }
  const declared = declaredType(field);
  const dto = (typeof declared === 'function' && declared !== Array ? declared : Object) as Type<object>;
  return has(field.rules, 'nestedValidation') || fieldsOf(dto).length > 0 ? [{ dto, tag: {} }] : [];
}

export function isList(field: DtoField): boolean {
  const { rules } = field;
  const reflected = reflectedType(field);
  // `each` also accepts a single value, so it implies an array only where the declared type does not say otherwise.
  const isOpen = reflected === undefined || reflected === Object || reflected === Set;
  return reflected === Array || has(rules, ...ARRAY_RULES) || (isOpen && rules.some(({ each }) => each));
}

export function choicesOf(rules: readonly Rule[]): unknown[] {
  const members = argumentsOf<Record<string, unknown>>(rules, 'isEnum').flatMap((entity) =>
    // A numeric enum also maps each number back to its name.
    Object.entries(entity)
      .filter(([key, value]) => !(typeof value === 'string' && entity[value] === Number(key)))
      .map(([, value]) => value),
  );
  return [
    ...argumentsOf<unknown>(rules, 'equals'),
    ...argumentsOf<unknown[]>(rules, 'isIn').flat(),
    ...members,
  ];
}

/** The bounds on a string's length. */
export function lengthsOf(rules: readonly Rule[]): [min: number, max: number] {
  const limits = (name: string, position: number): number[] => [
    ...argumentsOf(rules, name),
    ...argumentsOf(rules, 'isLength', position),
    ...argumentsOf(rules, 'isByteLength', position),
  ];
  return [
    Math.max(has(rules, 'isNotEmpty') ? 1 : 0, ...limits('minLength', 0)),
    Math.min(...limits('maxLength', 1)),
  ];
}

/** The bounds on an array's size. */
export function sizesOf(rules: readonly Rule[]): [min: number, max: number] {
  return [
    Math.max(has(rules, 'arrayNotEmpty') ? 1 : 0, ...argumentsOf(rules, 'arrayMinSize')),
    Math.min(...argumentsOf(rules, 'arrayMaxSize')),
  ];
}
