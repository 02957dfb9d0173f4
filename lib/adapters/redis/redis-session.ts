import { Blocker } from '../../plan/issue.js';
import { entryOf } from '../../plan/multimap.js';
import { outsideScope } from '../../scope/context.js';
import { noResult } from '../../scope/no-result.js';
import type { Scope } from '../../scope/scope.js';
import { describePeer, type Peer } from '../network/peer.js';
import {
  isAcknowledged,
  isExpiry,
  keysReadBy,
  kindOf,
  leavesKey,
  nameOf,
  valuesWrittenBy,
  type Command,
} from './commands.js';
import { expectedReply } from './expected-reply.js';
import { listKeys } from './key-listing.js';

/** What the adapter of a client gives for one call. */
export interface RedisConnection {
  readonly client: object;
  /** Sends commands for real and in order, and gives their replies as the client's decoder does. */
  send(commands: readonly Command[]): Promise<unknown[]>;
  /** Sends commands between MULTI and EXEC. */
  transact(commands: readonly Command[]): Promise<unknown>;
  /** A string as the decoder gives it. */
  text(value: string | Buffer): unknown;
}

const ASSUMPTION = 'What was read from Redis is not checked again.';
const REPAIR =
  'Move it into a provider method with @Effect({ inline: { placeholder } }), or with @Source({ name }) if it only reads.';

const sessions = new WeakMap<Scope, Map<string, RedisSession>>();

/** One run's use of one Redis database, through any clients. Reads are sent at once, writes after the commit, and the rest never. */
export class RedisSession {
  /** The values that the withheld writes will leave, as `valuesWrittenBy` gives them. */
  readonly #written = new Map<string, string | Buffer | null | undefined>();
  /** Whether each of those keys will exist. Undefined if only Redis could tell. */
  readonly #existence = new Map<string, boolean | undefined>();
  readonly #expiring = new Set<string>();
  /** The keys that the run has asked about or been given. */
  readonly #seen = new Set<string>();
  /** The commands since a MULTI. */
  #transaction: Command[] | undefined;
  /** The latest writes, which go in one round trip unless something else has been withheld since. */
  #batch: Readonly<{ client: object; commands: Command[]; position: number }> | undefined;

  private constructor(private readonly scope: Scope) {}

  static of(scope: Scope, server: Peer, database = 0): RedisSession {
    const byDatabase = entryOf(sessions, scope, () => new Map<string, RedisSession>());
    return entryOf(byDatabase, `${describePeer(server)}/${database}`, () => new RedisSession(scope));
  }

  /** Answers a command in Redis's place. Commands take effect in the order of the calls. */
  async answer(given: Command, connection: RedisConnection): Promise<unknown> {
    // The caller may reuse a buffer before the commit.
    const command = given.map((word) => (Buffer.isBuffer(word) ? Buffer.from(word) : word));
    const [name, queued] = [nameOf(command), this.#transaction];
    if (name === 'MULTI' || name === 'DISCARD') {
      this.#transaction = name === 'MULTI' ? [] : undefined;
      return connection.text('OK');
    }
    if (!queued) {
      const reply = this.#replyTo(command, connection);
      if (kindOf(command) === 'write') this.#withhold(command, connection);
      return reply;
    }
    if (name !== 'EXEC') return queued.push(command) && connection.text('QUEUED');
    this.#transaction = undefined;
    const replies = queued.map((each) => this.#replyTo(each, connection));
    const writes = queued.filter((each) => kindOf(each) === 'write');
    if (writes.length > 0) this.scope.withhold(() => connection.transact(writes));
    return Promise.all(replies);
  }

  #replyTo(command: Command, connection: RedisConnection): Promise<unknown> {
    const kind = kindOf(command);
    if (kind === 'unplannable') throw refuseRedisCommand(this.scope, nameOf(command));
    // The run may read its own write back, and a token in it is still one that it made up.
    if (kind === 'write') this.scope.transaction.provenance.note('sent', () => [command.map(String)]);
    return kind === 'read' ? this.#read(command, connection) : this.#write(command, connection);
  }

  async #read(command: Command, connection: RedisConnection): Promise<unknown> {
    const { findings, transaction } = this.scope;
    findings.assume('redis', ASSUMPTION);
    const reading = this.#readOwnWrites(command, connection);
    if (!reading) {
      const message = `The handler reads a Redis key with ${nameOf(command)} after a write to it, which is sent only after commit.`;
      throw findings.refuse(
        new Blocker('effect_result_used', message, `Read before the write. Or: ${REPAIR}`),
      );
    }
    const reply = await reading;
    const texts = textsIn(reply);
    for (const key of [...keysReadBy(command), ...texts]) this.#seen.add(key);
    transaction.noteKnown(() => texts.join(' '));
    return reply;
  }

  /** The reply as it would be after the withheld writes. Undefined if only Redis could tell. */
  #readOwnWrites(command: Command, connection: RedisConnection): Promise<unknown> | undefined {
    const [name, keys, written] = [nameOf(command), keysReadBy(command), this.#written];
    const ask = async (query: Command): Promise<unknown> =>
      (await this.scope.track(() => outsideScope(() => connection.send([query]))))[0];
    if (/TTL|EXPIRETIME/.test(name) && keys.some((key) => this.#expiring.has(key))) return undefined;
    if (written.size > 0 && /^(DBSIZE|RANDOMKEY)$/.test(name)) return undefined;
    if (written.size > 0 && /^(KEYS|SCAN)$/.test(name))
      return listKeys(command, this.#existence, ask, (key) => connection.text(key));
    if (!keys.some((key) => written.has(key))) return ask(command);
    const known = name === 'EXISTS' ? this.#existence : written;
    if (
      !/^(GET|MGET|EXISTS)$/.test(name) ||
      keys.some((key) => known.has(key) && known.get(key) === undefined)
    )
      return undefined;
    const replies = keys.map(async (key) => {
      const value = known.get(key);
      if (value === undefined) return ask([name === 'EXISTS' ? name : 'GET', key]);
      return typeof value === 'boolean' ? Number(value) : value === null ? null : connection.text(value);
    });
    return Promise.all(replies).then((all) =>
      name === 'EXISTS' ? all.filter(Boolean).length : name === 'GET' ? all[0] : all,
    );
  }

  #write(command: Command, connection: RedisConnection): Promise<unknown> {
    const [{ scope }, name, values] = [this, nameOf(command), valuesWrittenBy(command)];
    // Whether a cache is filled or emptied depends on what it held, which may change before the execution.
    // So does whether a key that the run has written needs an expiry, as a counter does only when it is new.
    const isUpkeep = (key: string): boolean =>
      this.#seen.has(key) || (isExpiry(command) && this.#written.has(key));
    const unchecked = values.length > 0 && values.every(([key]) => isUpkeep(key));
    scope.refusing(() =>
      scope.effects.noteWithheld(`redis_${name.toLowerCase()}`, {
        unchecked,
        irreversible: values.length === 0,
      }),
    );
    const reply = isAcknowledged(command)
      ? Promise.resolve(connection.text('OK'))
      : scope.mode === 'preview'
        ? Promise.resolve(noResult(scope.findings, `Redis's ${name}`, REPAIR))
        : expectedReply(
            command,
            (...query) => this.#readOwnWrites(query, connection) ?? Promise.resolve(NaN),
          );
    for (const [key, value] of values) {
      if (isExpiry(command)) this.#expiring.add(key);
      else {
        this.#written.set(key, value);
        this.#existence.set(key, value === null ? false : leavesKey(command) || undefined);
      }
    }
    return reply;
  }

  #withhold(command: Command, connection: RedisConnection): void {
    const { afterCommit } = this.scope;
    if (this.#batch?.position === afterCommit.length && this.#batch.client === connection.client)
      return void this.#batch.commands.push(command);
    const commands = [command];
    this.scope.withhold(() => connection.send(commands));
    this.#batch = { client: connection.client, commands, position: afterCommit.length };
  }
}

export function refuseRedisCommand({ findings }: Scope, name: string): Blocker {
  const message = `Redis's ${name} was stopped, since it cannot be put off until the commit.`;
  findings.refuse(new Blocker('undeclared_effect', message, REPAIR));
  // Clients rewrite the errors that they are given, so this is not the one on the plan.
  return new Blocker('undeclared_effect', message, REPAIR);
}

function textsIn(reply: unknown): string[] {
  if (Buffer.isBuffer(reply) || typeof reply !== 'object') return [String(reply as Buffer | string | number)];
  return reply === null
    ? []
    : (Symbol.iterator in reply ? [...(reply as Iterable<unknown>)] : Object.values(reply)).flatMap(textsIn);
}
