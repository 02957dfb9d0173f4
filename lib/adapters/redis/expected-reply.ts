import { isExpiry, nameOf, type Command } from './commands.js';

type Read = (...command: Command) => Promise<unknown>;

/**
 * What Redis would answer to a write now, found by reading. Undefined for a command that is not listed here.
 * A preview cannot see a test such as `(await redis.incr(key)) === 1`. With the true reply, the execution takes the
 * direct call's branch, and so diverges from a plan that took the other.
 */
export async function expectedReply(command: Command, read: Read): Promise<number | undefined> {
  const [, key = '', ...args] = command;
  const number = async (...query: Command): Promise<number> => Number(await read(...query));
  const present = async (test: string, members: Command): Promise<number> => {
    const distinct = new Map(members.map((member) => [String(member), member]));
    const found = await Promise.all([...distinct.values()].map((member) => number(test, key, member)));
    return found.filter(Boolean).length;
  };
  const amount = Number(String(args.at(-1) ?? 1));
  switch (nameOf(command)) {
    case 'INCR':
    case 'INCRBY':
      return (await number('GET', key)) + amount;
    case 'DECR':
    case 'DECRBY':
      return (await number('GET', key)) - amount;
    case 'HINCRBY':
      return (await number('HGET', key, args[0]!)) + amount;
    case 'DEL':
    case 'UNLINK':
      return number('EXISTS', key, ...args);
    case 'SADD':
      return new Set(args.map(String)).size - (await present('SISMEMBER', args));
    case 'SREM':
      return present('SISMEMBER', args);
    case 'HSET':
      return (
        args.length / 2 -
        (await present(
          'HEXISTS',
          args.filter((_word, at) => at % 2 === 0),
        ))
      );
    case 'HDEL':
      return present('HEXISTS', args);
    case 'LPUSH':
    case 'RPUSH':
      return (await number('LLEN', key)) + args.length;
    case 'PUBLISH':
      return Number(Object.values((await read('PUBSUB', 'NUMSUB', key)) as object).at(-1));
    default:
      return isExpiry(command) ? number('EXISTS', key) : undefined;
  }
}
