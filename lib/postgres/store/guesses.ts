import { GUESS_WINDOW, MAX_GUESSES } from '../../plan/limits.js';
import type { QuotaOwner } from '../../plan/quota.js';
import type { ConnectionPool } from '../wire/connection-pool.js';
import type { Connection } from '../wire/connection.js';
import type { Keyring } from './keyring.js';

const unexpired = (now: string): string =>
  `SELECT expiry FROM unnest(g.expiries) expiry WHERE expiry > ${now}`;

/** Adds a guess, unless the limit is reached. The row lock makes concurrent previews count one at a time. */
const COUNT = `
  INSERT INTO plannable.guess AS g VALUES ($1, ARRAY[$2::int8 + ${GUESS_WINDOW}])
  ON CONFLICT (key) DO UPDATE SET expiries = ARRAY(${unexpired('$2')}) || excluded.expiries
  WHERE cardinality(ARRAY(${unexpired('$2')})) < ${MAX_GUESSES}`;

const LOCKED_UNTIL = `
  SELECT min(expiry) FROM plannable.guess g, LATERAL (${unexpired('$2')}) recent
  WHERE key = $1 HAVING count(*) >= ${MAX_GUESSES}`;

/** Guesses are counted for each operation and caller, or address. */
export type Guesser = readonly [who: QuotaOwner, operation: string];

/**
 * Limits guessing through previews. A preview that is refused, say for a wrong password, cannot write the app's own
 * count of failed attempts, so it is counted here.
 */
export class Guesses {
  /** The lockouts that this instance has seen, so that it need not run a handler whose answer it would withhold. */
  readonly #lockedUntil = new Map<string, number>();

  constructor(
    private readonly pool: ConnectionPool,
    private readonly keyring: Keyring,
  ) {}

  /** The time until which this guesser is known to be locked out, with no query. */
  knownLockout(guesser: Guesser): number | undefined {
    const until = this.#lockedUntil.get(JSON.stringify(guesser));
    return until !== undefined && until > Date.now() ? until : undefined;
  }

  /** Counts a preview that has ended, if it was a guess. Returns a time if its answer must be withheld until then. */
  async settle(connection: Connection, guesser: Guesser, isGuess: boolean): Promise<number | undefined> {
    const values = [this.keyring.digest(JSON.stringify(guesser)), String(Date.now())];
    const [counted, { rows }] = await Promise.all([
      isGuess ? connection.query(COUNT, values) : undefined,
      connection.query(LOCKED_UNTIL, values),
    ]);
    if (!rows[0]) return undefined;
    const until = Number(rows[0][0]);
    this.#lockedUntil.set(JSON.stringify(guesser), until);
    return counted?.rowCount === 1 ? undefined : until;
  }

  /** Forgets the guesses that expire by this time. */
  async forget(by = Date.now()): Promise<void> {
    for (const [guesser, until] of this.#lockedUntil) if (until <= by) this.#lockedUntil.delete(guesser);
    await this.pool.query('DELETE FROM plannable.guess WHERE $1 >= ALL (expiries)', [String(by)]);
  }
}
