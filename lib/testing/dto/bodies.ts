import type { Type } from '@nestjs/common';
import fc from 'fast-check';
import { fieldsOf, has, keyOf, nameOf, type DtoField, type Rule } from '../../nest/dto/rules.js';
import { ARRAY_RULES, declaredType, isList, nestedTypesOf, type NestedType } from '../../nest/dto/shape.js';
import type { Body, Judge } from './judge.js';
import { probe, satisfying } from './satisfying.js';
import { Unsatisfiable } from './unsatisfiable.js';
import { arraysOf, candidatesFor } from './values.js';

type Values = fc.Arbitrary<unknown>;
export type Overrides = Readonly<Record<string, Values | undefined>>;

export interface BodyContext {
  readonly judge: Judge;
  /** The DTOs that enclose this one. */
  readonly ancestors: readonly Type<object>[];
}

/** Leaves out absent properties, as JSON does. */
export function compact(body: Body): Body {
  return Object.fromEntries(Object.entries(body).filter(([, value]) => value !== undefined));
}

/** A DTO that contains itself goes one level deep. Gives the failure where there is no way to stop. */
function nestedValues(
  field: DtoField,
  types: readonly NestedType[],
  scope: BodyContext,
): Values[] | Unsatisfiable {
  const ancestors = [...scope.ancestors, field.dto];
  let failure = new Unsatisfiable([field], 'nestedValidation', true);
  const values = types.flatMap(({ dto, tag }) => {
    if (ancestors.includes(dto) && ancestors.length > 1) return [];
    const tagged = Object.fromEntries(Object.entries(tag).map(([key, name]) => [key, fc.constant(name)]));
    try {
      return [validBodies(dto, tagged, { ...scope, ancestors })];
    } catch (error) {
      if (!(error instanceof Unsatisfiable)) throw error;
      failure = error.within(field);
      if (!error.endless) throw failure;
      return [];
    }
  });
  return values.length > 0 ? values : failure;
}

/** The values of the candidates that pass the rules, or an error naming the rule that most of them fail. */
function narrow(
  field: DtoField,
  candidates: Values[],
  rules: readonly Rule[],
  passes: (rules: readonly Rule[], value: unknown) => boolean,
): Values {
  const failure = (): Error => {
    const samples = candidates.flatMap((candidate) => probe(candidate));
    const passed = (rule: Rule): number => samples.filter((value) => passes([rule], value)).length;
    const [worst] = rules.toSorted((a, b) => passed(a) - passed(b));
    return new Unsatisfiable([field], worst ? nameOf(worst) : 'transform');
  };
  const usable = candidates.flatMap(
    (candidate) => satisfying(candidate, (value) => passes(rules, value), failure) ?? [],
  );
  if (usable.length === 0) throw failure();
  return fc.oneof({ withCrossShrink: true }, ...usable);
}

function presentValues(field: DtoField, scope: BodyContext): Values | Unsatisfiable {
  const { rules } = field;
  const accepts = (some: readonly Rule[], value: unknown): boolean => scope.judge.accepts(field, some, value);
  const types = nestedTypesOf(field);
  const nested = types.length > 0 ? nestedValues(field, types, scope) : undefined;
  const isArray = isList(field);

  if (nested instanceof Unsatisfiable)
    return isArray && accepts(rules, []) ? fc.constant(0).map(() => []) : nested;
  if (!isArray) return narrow(field, nested ?? candidatesFor(rules, declaredType(field)), rules, accepts);
  const itemRules = rules.filter(({ each }) => each);
  const candidates =
    nested ??
    (has(itemRules, ...ARRAY_RULES)
      ? arraysOf(fc.nat(100), itemRules)
      : candidatesFor(itemRules, declaredType(field)));
  const item = narrow(field, candidates, itemRules, (some, value) => accepts(some, [value]));
  return narrow(field, arraysOf(item, rules), rules, accepts);
}

function fieldValues(field: DtoField, scope: BodyContext): Values {
  const present = presentValues(field, scope);
  const mayBeAbsent = field.rules.some(({ type }) => type === 'conditionalValidation');
  if (present instanceof Unsatisfiable) {
    if (mayBeAbsent) return fc.constant(undefined);
    throw present;
  }
  if (!mayBeAbsent) return present;
  return fc.oneof(
    { withCrossShrink: true },
    { arbitrary: fc.constant(undefined), weight: 3 },
    { arbitrary: present, weight: 8 },
    fc.constant(null),
  );
}

/** Tries a copy of the property that a failing custom rule names, as `@Match('password')` does. */
function withConfirmations(body: Body, fields: readonly DtoField[], judge: Judge): Body {
  return fields.reduce((current, { dto, key, rules }) => {
    const named = rules.map((rule): unknown => rule.constraints?.[0]);
    const source = named.find(
      (name): name is string => typeof name === 'string' && Object.hasOwn(current, name),
    );
    return source === undefined || judge.breaks(0, dto, current)
      ? current
      : { ...current, [key]: current[source] };
  }, body);
}

export function validBodies(dto: Type<object>, overrides: Overrides, scope: BodyContext): fc.Arbitrary<Body> {
  const { judge } = scope;
  const fields = fieldsOf(dto);
  const generated = fields.filter(({ property }) => !overrides[property]);
  const model: Record<string, Values> = Object.fromEntries([
    ...generated.map((field) => [field.key, fieldValues(field, scope)] as const),
    ...Object.entries(overrides).flatMap(([property, values]) =>
      values ? [[keyOf(dto, property), values] as const] : [],
    ),
  ]);
  const bodies = fc.record(model).map((body) => withConfirmations(compact(body), generated, judge));

  const failure = (): Error => {
    const violations = probe(bodies).flatMap((body) => judge.violations(dto, body));
    const count = (one: (typeof violations)[number]): number =>
      violations.filter(({ property, rule }) => property === one.property && rule === one.rule).length;
    const [worst] = violations.toSorted((a, b) => count(b) - count(a));
    const property = worst?.property ?? '';
    const field = fields.find((one) => one.property === property) ?? {
      dto,
      property,
      key: property,
      rules: [],
    };
    return new Unsatisfiable([field], worst?.rule ?? 'validate');
  };
  const valid = satisfying(bodies, (body) => judge.breaks(0, dto, body), failure);
  if (!valid) throw failure();
  return valid;
}
