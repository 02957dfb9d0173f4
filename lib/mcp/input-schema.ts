import { PARAMTYPES_METADATA, ROUTE_ARGS_METADATA } from '@nestjs/common/constants.js';
import { RouteParamtypes } from '@nestjs/common/enums/route-paramtypes.enum.js';
import type { AppOperation } from '../nest/discovery/operations.js';
import { objectSchema, schemaOfType, type JsonSchema } from './dto-schema.js';
import type { PathParameter } from './route-path.js';

/** What is read of Nest's own pipes. A pipe may be given as its class. */
interface Pipe {
  readonly name?: string;
  readonly options?: Readonly<{ optional?: boolean; items?: unknown }>;
  readonly enumType?: object;
}

type Declared = Readonly<{ index: number; data?: unknown; pipes?: readonly Pipe[] }>;

/** One of a handler's arguments. It has a name if it takes one field, as `@Query('force')` does. */
type Argument = Readonly<{
  source: RouteParamtypes;
  name: string | undefined;
  schema: JsonSchema;
  required: boolean;
}>;

const PARSERS: Readonly<Record<string, (pipe: Pipe) => JsonSchema>> = {
  ParseIntPipe: () => ({ type: 'integer' }),
  ParseFloatPipe: () => ({ type: 'number' }),
  ParseBoolPipe: () => ({ type: 'boolean' }),
  ParseUUIDPipe: () => ({ type: 'string', format: 'uuid' }),
  ParseEnumPipe: ({ enumType = {} }) => ({ enum: Object.values(enumType) }),
  ParseArrayPipe: ({ options }) => ({ type: 'array', items: schemaOfType(options?.items) }),
};

/** `params`, `query` and `body` stay apart, as in the HTTP request, so names cannot clash and a blocker's path holds. */
export function inputSchema(operation: AppOperation, parameters: readonly PathParameter[]): JsonSchema {
  const all = argumentsOf(operation);
  const from = (source: RouteParamtypes): Argument[] => all.filter((one) => one.source === source);
  // A handler that takes the whole request may read anything from it.
  const undeclared = from(RouteParamtypes.REQUEST).length > 0 ? {} : undefined;
  const typed = merge(from(RouteParamtypes.PARAM))?.properties;
  const params = objectSchema(
    Object.fromEntries(parameters.map(({ name }) => [name, { type: 'string', ...typed?.[name] }])),
    parameters.filter(({ required }) => required).map(({ name }) => name),
  );
  const query = merge(from(RouteParamtypes.QUERY)) ?? undeclared;
  const body = merge(from(RouteParamtypes.BODY)) ?? undeclared;
  const parts: Record<string, JsonSchema> = {
    ...(parameters.length > 0 && { params }),
    ...(query && { query: { ...query, type: 'object' } }),
    ...(body && { body }),
  };
  const required = Object.keys(parts).filter((key) => parts[key]!.required ?? parts[key]!.type === 'array');
  return { ...objectSchema(parts, required), additionalProperties: false };
}

function argumentsOf({ component, method }: AppOperation): Argument[] {
  const type = component.type!;
  const declared = (Reflect.getMetadata(ROUTE_ARGS_METADATA, type, method) ?? {}) as Record<string, Declared>;
  const types = (Reflect.getMetadata(PARAMTYPES_METADATA, type.prototype as object, method) ??
    []) as unknown[];
  const nameOf = (pipe: Pipe): string => (typeof pipe === 'function' ? pipe : pipe.constructor).name;
  return Object.entries(declared)
    .filter(([key]) => /^\d+:/.test(key))
    .map(([key, { index, data, pipes = [] }]) => {
      const parser = pipes.find((pipe) => Object.hasOwn(PARSERS, nameOf(pipe)));
      const hasDefault = pipes.some((pipe) => nameOf(pipe) === 'DefaultValuePipe');
      return {
        source: Number.parseInt(key),
        name: typeof data === 'string' ? data : undefined,
        schema: parser ? PARSERS[nameOf(parser)]!(parser) : schemaOfType(types[index]),
        required: parser !== undefined && !parser.options?.optional && !hasDefault,
      };
    });
}

function merge(taken: readonly Argument[]): JsonSchema | undefined {
  const schemas = taken.map(({ name, schema, required }) =>
    name === undefined ? schema : objectSchema({ [name]: schema }, required ? [name] : []),
  );
  if (schemas.length <= 1) return schemas[0];
  return objectSchema(
    Object.fromEntries(schemas.flatMap(({ properties = {} }) => Object.entries(properties))),
    [...new Set(schemas.flatMap(({ required = [] }) => required))],
  );
}
