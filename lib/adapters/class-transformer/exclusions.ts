import type { TransformationType } from 'class-transformer';
import type { MetadataStorage } from 'class-transformer/types/MetadataStorage.js';
import { rejectBundledCopies } from '../packages/package-copies.js';
import { loadClassTransformer, loadedStorages } from './load.js';

/** Whether class-transformer leaves this property out of a response, for everyone or for all but some groups. */
export type IsExcluded = (target: unknown, property: string) => boolean;

const CLASS_TO_PLAIN = 1 as TransformationType;

/** The bodies of `@Exclude` and `@Expose`, minified or not. A bundler drops whichever a copy's users do not need. */
const SIGNATURES = [/\.addExcludeMetadata\(\{/g, /\.addExposeMetadata\(\{/g];
const HARM = 'plans would show the values that @Exclude() hides';

let own: MetadataStorage[] | undefined;

/** Asks every copy of class-transformer in the process, and throws if there is one that cannot be asked. */
export function findExclusions(): IsExcluded {
  own ??= ownStorage();
  const storages = [...new Set([...own, ...loadedStorages()])];
  return (target, property) => storages.some((storage) => excludes(storage, target, property));
}

function ownStorage(): MetadataStorage[] {
  const storage = loadClassTransformer()?.storage;
  const isBundled = storage !== undefined && !loadedStorages().includes(storage);
  for (const signature of SIGNATURES) rejectBundledCopies('class-transformer', signature, isBundled, HARM);
  return storage ? [storage] : [];
}

function excludes(storage: MetadataStorage, target: unknown, property: string): boolean {
  if (typeof target !== 'function') return false;
  const exposed = storage.findExposeMetadata(target, property);
  const hidden = exposed
    ? Boolean(exposed.options.groups?.length)
    : storage.getStrategy(target) === 'excludeAll';
  return hidden || storage.getExcludedProperties(target, CLASS_TO_PLAIN).includes(property);
}
