import { readFileSync } from 'node:fs';

const read = (file: string) => JSON.parse(readFileSync(file, 'utf8'));
const { peerDependencies, peerDependenciesMeta } = read('package.json');

it('typeorm-transactional is an optional peer, so that a strict package manager lets the library load it', () => {
  expect(peerDependencies).toHaveProperty('typeorm-transactional');
  expect(peerDependenciesMeta['typeorm-transactional']).toEqual({ optional: true });
});

it('the lock file lists the same peers', () => {
  expect(read('package-lock.json').packages['']).toMatchObject({ peerDependencies, peerDependenciesMeta });
});
