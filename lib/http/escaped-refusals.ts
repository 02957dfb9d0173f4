import { HttpException, type ExecutionContext } from '@nestjs/common';
import { EXCEPTION_FILTERS_METADATA, FILTER_CATCH_EXCEPTIONS } from '@nestjs/common/constants.js';
import type { ApplicationConfig } from '@nestjs/core';
import { PlanError } from '../plan/problem.js';
import { rawResponse, responseOf } from './platform.js';
import { problemHeaders } from './responses.js';

/** Turns a `PlanError` that escapes a controller into an `HttpException`, which Nest and its filters understand. */
export function asHttpException(
  error: unknown,
  context: ExecutionContext,
  config: ApplicationConfig,
): unknown {
  if (!(error instanceof PlanError) || hasOwnFilter(context, config)) return error;
  const response = rawResponse(responseOf(context));
  if (!response.headersSent) response.setHeaders(new Map(Object.entries(problemHeaders(error.problem))));
  const exception = new HttpException(error.problem, error.status, { cause: error });
  exception.message = error.message;
  return exception;
}

/** Whether the app has a `@Catch(PlanError)` filter for this route. */
function hasOwnFilter(context: ExecutionContext, config: ApplicationConfig): boolean {
  const listed = (key: string, target: object): object[] =>
    (Reflect.getMetadata(key, target) ?? []) as object[];
  const filters = [
    ...config.getGlobalFilters(),
    ...config.getGlobalRequestFilters().flatMap(({ metatype }) => metatype ?? []),
    ...listed(EXCEPTION_FILTERS_METADATA, context.getClass()),
    ...listed(EXCEPTION_FILTERS_METADATA, context.getHandler()),
  ];
  const types = filters.map((filter) => (typeof filter === 'function' ? filter : filter.constructor));
  return types.some((type) => listed(FILTER_CATCH_EXCEPTIONS, type).includes(PlanError));
}
