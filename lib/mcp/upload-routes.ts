import { ROUTE_ARGS_METADATA } from '@nestjs/common/constants.js';
import { RouteParamtypes } from '@nestjs/common/enums/route-paramtypes.enum.js';
import type { AppOperation } from '../nest/discovery/operations.js';

/** The calls by which @fastify/multipart's request gives its files. */
const READS_FILES = /\breq\w*\.(files?|parts|saveRequestFiles)\(/;

/** Whether a route takes files. A tool's arguments are JSON, so no tool could give it any. */
export function takesUpload({ component, method }: AppOperation): boolean {
  const handler = component.holder[method] as () => unknown;
  const declared = (Reflect.getMetadata(ROUTE_ARGS_METADATA, component.type!, method) ?? {}) as object;
  const sources: RouteParamtypes[] = Object.keys(declared).map((key) => Number(key.split(':')[0]));
  const consumes = (Reflect.getMetadata('swagger/apiConsumes', handler) ?? []) as string[];
  if (consumes.length > 0) return consumes.every((type) => type.startsWith('multipart/'));
  return (
    sources.includes(RouteParamtypes.FILE) ||
    sources.includes(RouteParamtypes.FILES) ||
    (sources.includes(RouteParamtypes.REQUEST) && READS_FILES.test(String(handler)))
  );
}
