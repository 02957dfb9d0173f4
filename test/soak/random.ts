import { createHash } from 'node:crypto';

export type Random = () => number;

/** A named stream of numbers in [0, 1). A seed fixes every stream; the interleaving is still the machine's. */
export function randomStream(seed: number, name: string): Random {
  let drawn = 0;
  return () => createHash('sha256').update(`${seed}/${name}/${drawn++}`).digest().readUInt32BE() / 2 ** 32;
}
