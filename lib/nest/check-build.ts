import { DataSource } from 'typeorm';
import { unreachableCopy } from '../adapters/packages/package-copies.js';
import { holdCommitHooks } from '../adapters/typeorm-transactional.js';

/** Detects a minifier: one that renames the app's classes renames this one too. */
class NamedClass {}

/** Refuses an app that is bundled or installed in a way that would turn a protection off. */
export async function checkBuild(dataSource: DataSource): Promise<void> {
  // A bundler may add to a name to make it unique.
  if (!NamedClass.name.includes('NamedClass')) {
    throw new Error(
      "A minifier has renamed the app's classes. nestjs-plannable finds queues and stored effects by class name, so " +
        'previews would add real jobs, and a deploy could send an effect to the wrong provider. ' +
        "Set keepNames: true in esbuild, or keep_classnames: true in the options of webpack's minimizer.",
    );
  }
  if (!(dataSource instanceof DataSource))
    throw unreachableCopy('typeorm', "a plan could miss a handler's transactions and cached reads");
  await holdCommitHooks();
}
