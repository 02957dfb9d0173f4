import type * as Transformer from 'class-transformer';
import type { MetadataStorage } from 'class-transformer/types/MetadataStorage.js';
import type * as Validator from 'class-validator';
import { loadClassTransformer } from '../../adapters/class-transformer/load.js';
import optionalPackages from '../../adapters/packages/optional-packages.cjs';

interface Peers {
  readonly validator: typeof Validator;
  readonly transformer: typeof Transformer;
  readonly transforms: MetadataStorage;
}

let peers: Peers | undefined;

export function load(): Peers {
  if (peers) return peers;
  const validator = optionalPackages.load('class-validator') as typeof Validator | undefined;
  const found = validator && loadClassTransformer();
  if (found) return (peers = { validator, transformer: found.transformer, transforms: found.storage });
  const message = 'arbitraryFor needs two more packages. Run: npm install class-validator class-transformer';
  throw Object.assign(new Error(message), { code: 'dto_peers_missing' });
}
