import type * as Transformer from 'class-transformer';
import type { MetadataStorage } from 'class-transformer/types/MetadataStorage.js';
import optionalPackages from '../packages/optional-packages.cjs';
import { loadedCopies, unreachableCopy } from '../packages/package-copies.js';

interface ClassTransformer {
  readonly transformer: typeof Transformer;
  /** Where its decorators record what they say. The package's entry point does not export this. */
  readonly storage: MetadataStorage;
}

/** Node uses the first, and a bundler may pick any. Each build has a storage of its own. */
const BUILDS = ['cjs', 'esm5', 'esm2015'] as const;

/** The class-transformer that an import in this library gets, or undefined if it is not installed. */
export function loadClassTransformer(): ClassTransformer | undefined {
  const transformer = optionalPackages.load('class-transformer') as typeof Transformer | undefined;
  if (!transformer) return undefined;
  // The right storage is the one in which a decorator from the entry point shows up.
  class Probe {}
  transformer.Exclude()(Probe);
  for (const storage of candidates()) {
    if (storage?.getStrategy(Probe) === 'excludeAll') return { transformer, storage };
  }
  throw unreachableCopy('class-transformer', 'its decorators would be ignored');
}

/** The storage of each installed copy that Node has loaded. */
export function loadedStorages(): MetadataStorage[] {
  return loadedCopies('class-transformer/cjs/storage.js').flatMap((file) => storageOf(file) ?? []);
}

/** Loads each build only when it is needed, because Node itself can load only the first. */
function* candidates(): Generator<MetadataStorage | undefined> {
  yield* loadedStorages();
  for (const build of BUILDS) yield storageOf(optionalPackages.load(`class-transformer/${build}/storage.js`));
}

function storageOf(file?: { defaultMetadataStorage?: MetadataStorage }): MetadataStorage | undefined {
  return file?.defaultMetadataStorage;
}
