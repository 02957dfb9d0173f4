import type { Type } from '@nestjs/common';
import fc from 'fast-check';
import { fieldsOf, has, keyOf, nameOf, type DtoField, type Rule } from '../../nest/dto/rules.js';
import { ARRAY_RULES, declaredType, isList, nestedTypesOf } from '../../nest/dto/shape.js';
import { arraysOf, candidatesFor, type Candidate } from './candidates.js';
import { probe, satisfying } from './satisfying.js';
import { Unsatisfiable } from './unsatisfiable.js';
import type { Body, DtoValidator } from './validator.js';

export type Overrides = Readonly<Record<string, Candidate | undefined>>;

interface BodyContext {
  readonly validator: DtoValidator;
  /** The DTOs that enclose this one. */
  readonly ancestors: readonly Type<object>[];
}

/** Leaves out absent properties, as JSON does. */
export function withoutUndefined(body: Body): Body {
  return Object.fromEntries(Object.entries(body).filter(([, value]) => value !== undefined));
}

/**
 * Candidates for a nested DTO. A recursive one goes one level deep. If it cannot stop there, the error is returned
 * rather than thrown, since an optional property or an empty list further out can still end the recursion.
 */
function nestedValues(field: DtoField, context: BodyContext): Candidate[] | Unsatisfiable {
  const ancestors = [...context.ancestors, field.dto];
  let failure = new Unsatisfiable([field], 'nestedValidation', true);
  const values = nestedTypesOf(field).flatMap(({ dto, tag }) => {
    if (ancestors.includes(dto) && ancestors.length > 1) return [];
    const tagged = Object.fromEntries(Object.entries(tag).map(([key, name]) => [key, fc.constant(name)]));
    try {
      return [validBodies(dto, tagged, { ...context, ancestors })];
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
function keepValid(
  field: DtoField,
  candidates: Candidate[],
  rules: readonly Rule[],
  passes: (rules: readonly Rule[], value: unknown) => boolean,
): Candidate {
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

function presentValues(field: DtoField, context: BodyContext): Candidate | Unsatisfiable {
  const { rules } = field;
  const accepts = (some: readonly Rule[], value: unknown): boolean =>
    context.validator.accepts(field, some, value);
  const nested = nestedTypesOf(field).length > 0 ? nestedValues(field, context) : undefined;
  const isArray = isList(field);

  if (nested instanceof Unsatisfiable)
    return isArray && accepts(rules, []) ? fc.constant(0).map(() => []) : nested;
  if (!isArray) return keepValid(field, nested ?? candidatesFor(rules, declaredType(field)), rules, accepts);
  const itemRules = rules.filter(({ each }) => each);
  const isListOfLists = has(itemRules, ...ARRAY_RULES);
  const candidates =
    nested ??
    (isListOfLists ? arraysOf(fc.nat(100), itemRules) : candidatesFor(itemRules, declaredType(field)));
  const item = keepValid(field, candidates, itemRules, (some, value) => accepts(some, [value]));
  return keepValid(field, arraysOf(item, rules), rules, accepts);
}

function fieldValues(field: DtoField, context: BodyContext): Candidate {
  const present = presentValues(field, context);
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

/** Repairs an invalid body by copying the property that a rule names, for rules such as `@Match('password')`. */
function withConfirmations(body: Body, fields: readonly DtoField[], validator: DtoValidator): Body {
  return fields.reduce((current, { dto, key, rules }) => {
    const isProperty = (name: unknown): name is string =>
      typeof name === 'string' && Object.hasOwn(current, name);
    const source = rules.map((rule): unknown => rule.constraints?.[0]).find(isProperty);
    if (source === undefined || validator.breaksExactly(0, dto, current)) return current;
    return { ...current, [key]: current[source] };
  }, body);
}

export function validBodies(
  dto: Type<object>,
  overrides: Overrides,
  context: BodyContext,
): fc.Arbitrary<Body> {
  const { validator } = context;
  const fields = fieldsOf(dto);
  const generated = fields.filter(({ property }) => !overrides[property]);
  const model: Record<string, Candidate> = Object.fromEntries([
    ...generated.map((field) => [field.key, fieldValues(field, context)] as const),
    ...Object.entries(overrides).flatMap(([property, values]) =>
      values ? [[keyOf(dto, property), values] as const] : [],
    ),
  ]);
  const bodies = fc
    .record(model)
    .map((body) => withConfirmations(withoutUndefined(body), generated, validator));

  const failure = (): Error => {
    const violations = probe(bodies).flatMap((body) => validator.violations(dto, body));
    const count = (one: (typeof violations)[number]): number =>
      violations.filter(({ property, rule }) => property === one.property && rule === one.rule).length;
    const [worst] = violations.toSorted((a, b) => count(b) - count(a));
    const property = worst?.property ?? '';
    const field = fields.find((one) => one.property === property);
    const fallback = { dto, property, key: property, rules: [] };
    return new Unsatisfiable([field ?? fallback], worst?.rule ?? 'validate');
  };
  const valid = satisfying(bodies, (body) => validator.breaksExactly(0, dto, body), failure);
  if (!valid) throw failure();
  return valid;
}
