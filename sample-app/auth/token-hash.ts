import { createHash } from 'node:crypto';

/** What is stored in place of a bearer token. It has no salt, so that a user can be found by it. */
export function hashToken(token: string): string {
  return createHash('sha256').update(token).digest('hex');
}
