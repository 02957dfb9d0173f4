import type { INestApplicationContext } from '@nestjs/common';
import { runtimeOf } from './app-under-test.js';

const verified = new Set<string>();

export function markVerified(operations: Iterable<string>): void {
  for (const operation of operations) verified.add(operation);
}

/**
 * Fails with the app's plannable operations that no `verifyOperation` has passed for. Test runners give each
 * file its own modules, so call it last in the file of paired tests, and list those tested elsewhere in `except`.
 */
export async function assertAllOperationsVerified(
  app: INestApplicationContext,
  { except = [] }: Readonly<{ except?: readonly string[] }> = {},
): Promise<void> {
  const { operations } = await runtimeOf(app).start();
  const missing = operations.all.filter(({ name }) => !verified.has(name) && !except.includes(name));
  if (missing.length === 0) return;
  throw new Error(
    `These plannable operations have no paired test:\n${missing.map(({ name, handler }) => `- ${name} (${handler})`).join('\n')}`,
  );
}
