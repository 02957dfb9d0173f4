import { VersioningType, type VersioningOptions } from '@nestjs/common';
import { VERSION_METADATA } from '@nestjs/common/constants.js';
import type { AppOperation } from '../nest/discovery/operations.js';

/** The header that selects an operation's version, in an app that does not put versions in its paths. */
export function versionHeaders(
  { component, method }: AppOperation,
  versioning: VersioningOptions | undefined,
): Record<string, string> {
  const type = component.type!;
  const declared: unknown =
    Reflect.getMetadata(VERSION_METADATA, (type.prototype as Record<string, object>)[method]!) ??
    Reflect.getMetadata(VERSION_METADATA, type) ??
    versioning?.defaultVersion;
  const version = [declared].flat().findLast((one) => typeof one === 'string');
  if (version === undefined) return {};
  if (versioning?.type === VersioningType.HEADER) return { [versioning.header.toLowerCase()]: version };
  if (versioning?.type === VersioningType.MEDIA_TYPE)
    return { accept: `application/json;${versioning.key}${version}` };
  return {};
}
