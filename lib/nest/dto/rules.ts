import type { Type } from '@nestjs/common';
import type { MetadataStorage } from 'class-validator';
import * as peers from './validation-peers.js';

export { peers };

/** One class-validator decorator on one property. */
export type Rule = ReturnType<MetadataStorage['getTargetValidationMetadatas']>[number];

export interface DtoField {
  readonly dto: Type<object>;
  readonly property: string;
  /** The property's name in the JSON body, which `@Expose({ name })` can change. */
  readonly key: string;
  readonly rules: readonly Rule[];
}

export function keyOf(dto: Type<object>, property: string): string {
  return peers.load().transforms.findExposeMetadata(dto, property)?.options.name ?? property;
}

/** Every validated property, inherited ones included. */
export function fieldsOf(dto: Type<object>): DtoField[] {
  const storage = peers.load().validator.getMetadataStorage();
  const grouped = storage.groupByPropertyName(storage.getTargetValidationMetadatas(dto, '', false, false));
  const properties = Object.entries(grouped);
  return properties.map(([property, rules]) => ({ dto, property, key: keyOf(dto, property), rules }));
}

export function constraintsOf(rule: Rule): ReturnType<MetadataStorage['getTargetValidatorConstraints']> {
  return peers.load().validator.getMetadataStorage().getTargetValidatorConstraints(rule.constraintCls);
}

export function nameOf(rule: Rule): string {
  return rule.name ?? constraintsOf(rule)[0]?.name ?? rule.type;
}

export function has(rules: readonly Rule[], ...names: string[]): boolean {
  return rules.some((rule) => names.includes(nameOf(rule)));
}

/** One argument of each decorator of this name, where it was given. */
export function argumentsOf<T = number>(rules: readonly Rule[], name: string, position = 0): T[] {
  return rules
    .filter((rule) => nameOf(rule) === name)
    .map((rule) => rule.constraints?.[position] as T)
    .filter((value) => value !== undefined);
}
