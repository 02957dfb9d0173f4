import { DataSource, type QueryRunner } from 'typeorm';
import { outsideScope } from '../../scope/context.js';
import { guardingScope } from '../network/exemptions.js';
import { checkOtherStatement } from '../other-database.js';
import { patch } from '../patch.js';

type CreateRunner = (this: DataSource, ...args: unknown[]) => QueryRunner;
type QueryMethod = (this: QueryRunner, text: string, ...rest: unknown[]) => Promise<unknown>;
type ConnectionMethod = (this: QueryRunner) => Promise<unknown>;

const guarded = new WeakSet<object>();

/** A data source of another driver may be read and never written. Some, such as SQLite, use no socket at all. */
export function guardOtherDrivers(): void {
  patch<CreateRunner>(DataSource.prototype, 'createQueryRunner', function (create, ...args) {
    const runner = create.apply(this, args);
    if (this.options.type !== 'postgres') guardRunners(Object.getPrototypeOf(runner) as object);
    return runner;
  });
}

function guardRunners(prototype: object): void {
  if (guarded.has(prototype)) return;
  guarded.add(prototype);
  patch<QueryMethod>(prototype, 'query', function (query, text, ...rest) {
    const scope = guardingScope();
    if (!scope) return query.call(this, text, ...rest);
    return scope.track(async () => {
      checkOtherStatement(scope, inPostgresSpelling(text));
      return outsideScope(() => query.call(this, text, ...rest));
    });
  });
  for (const method of ['connect', 'release']) {
    patch<ConnectionMethod>(prototype, method, function (original) {
      return outsideScope(() => original.call(this));
    });
  }
}

/** Respells MySQL's and SQLite's SQL, closely enough for the parser to tell a read from a write. */
function inPostgresSpelling(text: string): string {
  return text.replaceAll('`', '"').replaceAll('?', ' NULL ');
}
