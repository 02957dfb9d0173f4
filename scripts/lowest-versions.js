/**
 * The versions at which a peer range starts, and that none of the manifests pins, such as `pg@8.11.0`. A range with `||`
 * starts once in each part.
 */
export function untestedLowestVersions(peerDependencies, manifests) {
  const pinned = new Set(
    manifests
      .flatMap(({ dependencies, devDependencies }) => Object.entries({ ...dependencies, ...devDependencies }))
      .map(([name, version]) => `${name}@${version}`),
  );
  return Object.entries(peerDependencies)
    .flatMap(([name, range]) => range.split('||').map((part) => `${name}@${lowestVersion(part.trim())}`))
    .filter((lowest) => !pinned.has(lowest));
}

function lowestVersion(range) {
  const match = /^(?:\^|~|>=)(\d+)(?:\.(\d+))?(?:\.(\d+))?(?: <\S+)?$/.exec(range);
  if (!match) throw new Error(`Cannot tell where the range "${range}" starts. Write it with ^, ~ or >=.`);
  const [, major, minor = 0, patch = 0] = match;
  return `${major}.${minor}.${patch}`;
}
