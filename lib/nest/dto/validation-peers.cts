// This file is CommonJS in both builds, because only `require` can load an optional package synchronously.
import type * as Transformer from 'class-transformer';
import type { MetadataStorage } from 'class-transformer/types/MetadataStorage.js';
import type * as Validator from 'class-validator';

interface Peers {
  readonly validator: typeof Validator;
  readonly transformer: typeof Transformer;
  readonly transforms: MetadataStorage;
}

let peers: Peers | undefined;

function load(): Peers {
  try {
    return (peers ??= {
      validator: require('class-validator') as typeof Validator,
      transformer: require('class-transformer') as typeof Transformer,
      transforms: (require('class-transformer/cjs/storage.js') as { defaultMetadataStorage: MetadataStorage })
        .defaultMetadataStorage,
    });
  } catch (cause) {
    if ((cause as { code?: string }).code !== 'MODULE_NOT_FOUND') throw cause;
    const message =
      'arbitraryFor needs two more packages. Run: npm install class-validator class-transformer';
    throw Object.assign(new Error(message, { cause }), { code: 'dto_peers_missing' });
  }
}

export = { load };
