// This file is CommonJS in both builds, because only `require` can load an optional package synchronously.

interface ExposeMetadata {
  readonly options: Readonly<{ groups?: readonly string[] }>;
}

interface MetadataStorage {
  getExcludedProperties(target: unknown, direction: number): string[];
  getStrategy(target: unknown): string;
  findExposeMetadata(target: unknown, property: string): ExposeMetadata | undefined;
}

const CLASS_TO_PLAIN = 1;

function loadStorage(): MetadataStorage | undefined {
  try {
    return (require('class-transformer/cjs/storage.js') as { defaultMetadataStorage: MetadataStorage })
      .defaultMetadataStorage;
  } catch (error) {
    if ((error as { code?: string }).code === 'MODULE_NOT_FOUND') return undefined;
    throw error;
  }
}

/** Whether class-transformer leaves this property out of a response, for everyone or for all but some groups. */
function isExcluded(target: unknown, property: string): boolean {
  const storage = loadStorage();
  if (!storage || typeof target !== 'function') return false;
  const exposed = storage.findExposeMetadata(target, property);
  const hidden = exposed
    ? Boolean(exposed.options.groups?.length)
    : storage.getStrategy(target) === 'excludeAll';
  return hidden || storage.getExcludedProperties(target, CLASS_TO_PLAIN).includes(property);
}

export = { isExcluded };
