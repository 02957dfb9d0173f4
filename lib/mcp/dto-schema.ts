import type { Type } from '@nestjs/common';
import { argumentsOf, fieldsOf, has, nameOf, type DtoField, type Rule } from '../nest/dto/rules.js';
import {
  ARRAY_RULES,
  choicesOf,
  declaredType,
  isList,
  lengthsOf,
  nestedTypesOf,
  NUMERIC,
  sizesOf,
} from '../nest/dto/shape.js';

export interface JsonSchema {
  readonly type?: string;
  readonly properties?: Readonly<Record<string, JsonSchema>>;
  readonly required?: readonly string[];
  readonly [keyword: string]: unknown;
}

const BUILT_IN = new Map<unknown, JsonSchema>([
  [String, { type: 'string' }],
  [Number, { type: 'number' }],
  [Boolean, { type: 'boolean' }],
  [Date, { type: 'string', format: 'date-time' }],
  [Array, { type: 'array', items: {} }],
  [Object, {}],
]);

const FORMATS: Readonly<Record<string, string>> = {
  isEmail: 'email',
  isUuid: 'uuid',
  isUrl: 'uri',
  isDate: 'date-time',
  isRFC3339: 'date-time',
};

/** The class-validator rules that JSON Schema keywords express. Any other is named in the schema's description. */
const EXPRESSED =
  /^(is(String|Boolean|Int|Number|Object|Array|Enum|In|Length|NotEmpty|Optional|Defined|Positive|Negative)|(min|max)(Length)?|equals|array(NotEmpty|MinSize|MaxSize|Unique)|(nested|conditional|whitelist)Validation)$/;

export type Properties = Record<string, JsonSchema>;

export function objectSchema(properties: Properties, required: readonly string[]): JsonSchema {
  return { type: 'object', properties, ...(required.length > 0 && { required }) };
}

/** The schema of a built-in type or a DTO. Where a DTO contains itself, any object is allowed. */
export function schemaOfType(type: unknown, ancestors: readonly unknown[] = []): JsonSchema {
  const builtIn = typeof type === 'function' ? BUILT_IN.get(type) : {};
  if (builtIn) return builtIn;
  const fields = ancestors.includes(type) ? [] : validatedFields(type as Type<object>);
  if (fields.length === 0) return { type: 'object' };
  const defaults = defaultsOf(type as Type<object>);
  const isRequired = ({ property, rules }: DtoField): boolean =>
    defaults[property] === undefined &&
    !rules.some((rule) => rule.type === 'conditionalValidation') &&
    rules.some((rule) => rule.type !== 'whitelistValidation');
  return objectSchema(
    Object.fromEntries(fields.map((field) => [field.key, fieldSchema(field, [...ancestors, type])])),
    fields.filter(isRequired).map(({ key }) => key),
  );
}

/** An app without class-validator has no rules to read. */
function validatedFields(dto: Type<object>): DtoField[] {
  try {
    return fieldsOf(dto);
  } catch (error) {
    if ((error as { code?: string }).code === 'dto_peers_missing') return [];
    throw error;
  }
}

function defaultsOf(dto: Type<object>): Record<string, unknown> {
  try {
    return { ...new dto() };
  } catch {
    return {};
  }
}

function fieldSchema(field: DtoField, ancestors: readonly unknown[]): JsonSchema {
  const { rules } = field;
  const nested = nestedTypesOf(field).map(({ dto, tag }): JsonSchema => {
    const { properties, required = [] } = schemaOfType(dto, ancestors);
    const tags = Object.fromEntries(Object.entries(tag).map(([key, name]) => [key, { const: name }]));
    return objectSchema({ ...properties, ...tags }, [...new Set([...required, ...Object.keys(tag)])]);
  });
  const itemSchema = (own: readonly Rule[], declared: unknown): JsonSchema =>
    nested.length > 1 ? { anyOf: nested } : (nested[0] ?? valueSchema(own, declared));
  const declared = declaredType(field);
  if (!isList(field)) return itemSchema(rules, declared);

  const itemRules = rules.filter(({ each }) => each);
  const [minItems, maxItems] = sizesOf(rules.filter(({ each }) => !each));
  return {
    type: 'array',
    items: has(itemRules, ...ARRAY_RULES)
      ? BUILT_IN.get(Array)
      : itemSchema(itemRules, declared === Array ? undefined : declared),
    ...finiteBounds({ minItems: minItems || Infinity, maxItems }),
    ...(has(rules, 'arrayUnique') && { uniqueItems: true }),
  };
}

function valueSchema(rules: readonly Rule[], declared: unknown): JsonSchema {
  const choices = choicesOf(rules);
  const format = rules.map((rule) => FORMATS[nameOf(rule)]).find(Boolean);
  const [pattern] = argumentsOf<RegExp | string>(rules, 'matches').filter(isPortable);
  const [minLength, maxLength] = lengthsOf(rules);
  const unexpressed = rules
    .map(nameOf)
    .filter((name) => !EXPRESSED.test(name) && !FORMATS[name] && !(name === 'matches' && pattern));
  const type =
    typeOf(rules, choices, format !== undefined || pattern !== undefined) ?? BUILT_IN.get(declared)?.type;
  return {
    ...(type && { type }),
    ...(choices.length > 0 && { enum: [...new Set(choices)] }),
    ...(format && { format }),
    ...(pattern && { pattern: pattern.source }),
    ...(type === 'string' && finiteBounds({ minLength: minLength || Infinity, maxLength })),
    ...finiteBounds({
      minimum: Math.max(...argumentsOf(rules, 'min')),
      maximum: Math.min(...argumentsOf(rules, 'max')),
    }),
    ...(has(rules, 'isPositive') && { exclusiveMinimum: 0 }),
    ...(has(rules, 'isNegative') && { exclusiveMaximum: 0 }),
    ...(unexpressed.length > 0 && { description: `Must pass: ${unexpressed.join(', ')}.` }),
  };
}

function typeOf(rules: readonly Rule[], choices: readonly unknown[], isText: boolean): string | undefined {
  if (choices.length > 0)
    return ['string', 'number', 'boolean'].find((type) => choices.every((choice) => typeof choice === type));
  if (isText || has(rules, 'isString', 'isLength', 'minLength', 'maxLength')) return 'string';
  if (has(rules, 'isBoolean')) return 'boolean';
  if (has(rules, 'isInt')) return 'integer';
  if (has(rules, ...NUMERIC)) return 'number';
  return has(rules, 'isObject', 'isNotEmptyObject') ? 'object' : undefined;
}

/** Whether the expression works as a JSON Schema `pattern`, which has no flags and is read as Unicode. */
function isPortable(pattern: RegExp | string): pattern is RegExp {
  try {
    return typeof pattern !== 'string' && !/[ims]/.test(pattern.flags) && Boolean(new RegExp(pattern, 'u'));
  } catch {
    return false;
  }
}

function finiteBounds(bounds: Record<string, number>): Record<string, number> {
  return Object.fromEntries(Object.entries(bounds).filter(([, bound]) => Number.isFinite(bound)));
}
