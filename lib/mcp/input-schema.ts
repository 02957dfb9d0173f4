import { PARAMTYPES_METADATA, ROUTE_ARGS_METADATA } from '@nestjs/common/constants.js';
import { RouteParamtypes } from '@nestjs/common/enums/route-paramtypes.enum.js';
import type { AppOperation } from '../nest/discovery/operations.js';
import { objectSchema, schemaOfType, type JsonSchema, type Properties } from './dto-schema.js';
import type { PathParameter } from './route-path.js';

/** The fields of Nest's built-in pipes that affect a schema. A pipe is an instance or a class. */
interface Pipe {
  readonly name?: string;
  readonly options?: Readonly<{ optional?: boolean; items?: unknown }>;
  readonly enumType?: object;
}

type ArgumentMetadata = Readonly<{ index: number; data?: unknown; pipes?: readonly Pipe[] }>;

/** One of a handler's arguments. It has a name if it takes one field, as `@Query('force')` does. */
type HandlerArgument = Readonly<{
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

/**
 * The schema of a tool's arguments. `params`, `query` and `body` stay apart, as in the HTTP request, so that their
 * names cannot clash and a blocker's path points into the right one.
 */
export function inputSchema(operation: AppOperation, parameters: readonly PathParameter[]): JsonSchema {
  const all = handlerArguments(operation);
  const from = (source: RouteParamtypes): HandlerArgument[] => all.filter((one) => one.source === source);
  // A handler that takes the whole request may read anything from it.
  const undeclared = from(RouteParamtypes.REQUEST).length > 0 ? {} : undefined;
  const typed = mergedSchema(from(RouteParamtypes.PARAM))?.properties;
  const params = objectSchema(
    Object.fromEntries(parameters.map(({ name }) => [name, { type: 'string', ...typed?.[name] }])),
    parameters.filter(({ required }) => required).map(({ name }) => name),
  );
  const query = mergedSchema(from(RouteParamtypes.QUERY)) ?? undeclared;
  const body = mergedSchema(from(RouteParamtypes.BODY)) ?? undeclared;
  const parts: Properties = {
    ...(parameters.length > 0 && { params }),
    ...(query && { query: { ...query, type: 'object' } }),
    ...(body && { body }),
  };
  const required = Object.keys(parts).filter((key) => parts[key]!.required ?? parts[key]!.type === 'array');
  return { ...objectSchema(parts, required), additionalProperties: false };
}

function handlerArguments({ component, method }: AppOperation): HandlerArgument[] {
  const type = component.type!;
  const declared = (Reflect.getMetadata(ROUTE_ARGS_METADATA, type, method) ?? {}) as Record<
    string,
    ArgumentMetadata
  >;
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

function mergedSchema(taken: readonly HandlerArgument[]): JsonSchema | undefined {
  const schemas = taken.map(({ name, schema, required }) =>
    name === undefined ? schema : objectSchema({ [name]: schema }, required ? [name] : []),
  );
  if (schemas.length <= 1) return schemas[0];
  return objectSchema(
    Object.fromEntries(schemas.flatMap(({ properties = {} }) => Object.entries(properties))),
    [...new Set(schemas.flatMap(({ required = [] }) => required))],
  );
}
