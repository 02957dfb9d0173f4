import type { DataSource } from 'typeorm';
import { override } from './override.js';

type Query = (...args: unknown[]) => Promise<unknown>;

/**
 * Passes each of the app's statements through `intercept`, in the async context of its sender and before it takes a
 * connection. Returns the function that stops this.
 */
export function interceptStatements(
  dataSource: DataSource,
  intercept: (send: () => Promise<unknown>) => Promise<unknown>,
): () => void {
  const create = dataSource.createQueryRunner.bind(dataSource);
  let isActive = true;
  const undo = override(dataSource, 'createQueryRunner', (mode) => {
    const runner = create(mode);
    const query = runner.query.bind(runner) as Query;
    override(runner as { query: Query }, 'query', (...args) =>
      isActive ? intercept(() => query(...args)) : query(...args),
    );
    return runner;
  });
  return () => {
    isActive = false;
    undo();
  };
}
