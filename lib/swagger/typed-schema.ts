import type { OpenAPIObject } from '@nestjs/swagger';

type NamedSchemas = NonNullable<NonNullable<OpenAPIObject['components']>['schemas']>;
export type SchemaJson = NamedSchemas[string];

/** An OpenAPI 3.0 schema of exactly `T`. The compiler refuses one of a wider or a narrower type. */
export interface Schema<in out T> {
  readonly json: SchemaJson;
  readonly optional?: true;
  /** Never set. It exists only so that the compiler checks `T` in both directions. */
  readonly type?: (value: T) => T;
}

export type Fields<T> = { readonly [Key in keyof Required<T>]: Schema<T[Key]> };

export const text: Schema<string> = { json: { type: 'string' } };
export const instant: Schema<string> = { json: { type: 'string', format: 'date-time' } };
export const count: Schema<number> = { json: { type: 'integer', minimum: 0 } };
export const number: Schema<number> = { json: { type: 'number' } };
export const flag: Schema<boolean> = { json: { type: 'boolean' } };
export const onlyTrue: Schema<true> = { json: { type: 'boolean', enum: [true] } };
export const onlyNull: Schema<null> = { json: { type: 'string', nullable: true, enum: [null] } };

export function anything<T>(description: string): Schema<T> {
  return { json: { description } };
}

export function choice<const Values extends readonly string[]>(...values: Values): Schema<Values[number]> {
  return { json: { type: 'string', enum: values.slice() } };
}

export function list<T>({ json }: Schema<T>): Schema<readonly NoInfer<T>[]> {
  return { json: { type: 'array', items: json } };
}

export function dictionary<T>({ json }: Schema<T>): Schema<Readonly<Record<string, NoInfer<T>>>> {
  return { json: { type: 'object', additionalProperties: json } };
}

export function either<A, B, C = never>(
  a: Schema<A>,
  b: Schema<B>,
  c?: Schema<C>,
): Schema<NoInfer<A | B | C>> {
  return { json: { oneOf: [a.json, b.json, ...(c ? [c.json] : [])] } };
}

/** Not for a named schema or a choice: OpenAPI 3.0 ignores `nullable` on those. */
export function nullable<T>({ json }: Schema<T>): Schema<NoInfer<T> | null> {
  return { json: { ...json, nullable: true } };
}

export function optional<T>({ json }: Schema<T>): Schema<NoInfer<T> | undefined> {
  return { json, optional: true };
}

export function described<T>(description: string, schema: Schema<T>): Schema<NoInfer<T>> {
  return { ...schema, json: { ...schema.json, description } };
}

export function object<T>(fields: Fields<NoInfer<T>>): Schema<T> {
  const entries = Object.entries(fields as Record<string, Omit<Schema<T>, 'type'>>);
  const required = entries.filter(([, field]) => !field.optional).map(([name]) => name);
  const properties = Object.fromEntries(entries.map(([name, { json }]) => [name, json]));
  return { json: { type: 'object', properties, ...(required.length > 0 && { required }) } };
}

/** Converts the schemas for a document of this OpenAPI version: 3.1 has a `null` type in place of `nullable`. */
export function forOpenApiVersion(openapi: string, schemas: NamedSchemas): NamedSchemas {
  if (openapi.startsWith('3.0')) return schemas;
  return JSON.parse(JSON.stringify(schemas), (_key, value: { nullable?: unknown; type?: unknown } | null) => {
    if (value?.nullable !== true) return value;
    delete value.nullable;
    return { ...value, type: [value.type, 'null'] };
  }) as NamedSchemas;
}
