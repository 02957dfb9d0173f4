/** A command's name, in any case, and its arguments. */
export type Command = readonly (string | Buffer)[];

const names = (list: string): ReadonlySet<string> => new Set(list.trim().split(/\s+/));

const READS = names(`
  GET MGET GETRANGE STRLEN GETBIT BITCOUNT BITPOS EXISTS TYPE TTL PTTL EXPIRETIME PEXPIRETIME DUMP KEYS SCAN RANDOMKEY
  HGET HMGET HGETALL HKEYS HVALS HLEN HEXISTS HSTRLEN HRANDFIELD HSCAN HTTL HPTTL LRANGE LINDEX LLEN LPOS
  SMEMBERS SISMEMBER SMISMEMBER SCARD SRANDMEMBER SINTER SINTERCARD SUNION SDIFF SSCAN
  ZRANGE ZREVRANGE ZRANGEBYSCORE ZREVRANGEBYSCORE ZRANGEBYLEX ZREVRANGEBYLEX ZSCORE ZMSCORE ZRANK ZREVRANK ZCARD ZCOUNT
  ZLEXCOUNT ZRANDMEMBER ZINTER ZUNION ZDIFF ZSCAN XRANGE XREVRANGE XLEN XREAD XINFO XPENDING PFCOUNT
  GEOPOS GEODIST GEOHASH GEOSEARCH SORT_RO BITFIELD_RO EVAL_RO EVALSHA_RO FCALL_RO PING ECHO TIME INFO DBSIZE PUBSUB
  JSON.GET JSON.MGET JSON.TYPE JSON.ARRLEN JSON.OBJKEYS FT.SEARCH FT.AGGREGATE FT.INFO BF.EXISTS TS.GET TS.RANGE`);

/** Writes whose reply is always OK. */
const ACKNOWLEDGED = names('SET SETEX PSETEX MSET HMSET LTRIM LSET RENAME PFMERGE JSON.SET JSON.MERGE');

const EXPIRIES = names('EXPIRE PEXPIRE EXPIREAT PEXPIREAT PERSIST HEXPIRE HPEXPIRE');

/** Writes whose reply is a count or the like, which most callers ignore. */
const COUNTED = names(`
  DEL UNLINK INCR INCRBY INCRBYFLOAT DECR DECRBY APPEND SETRANGE SETBIT HSET HDEL HINCRBY HINCRBYFLOAT LPUSH RPUSH LREM
  LINSERT SADD SREM ZADD ZREM ZINCRBY ZREMRANGEBYSCORE ZREMRANGEBYRANK ZREMRANGEBYLEX XADD XDEL XTRIM XACK PFADD GEOADD
  PUBLISH SPUBLISH JSON.DEL JSON.ARRAPPEND JSON.NUMINCRBY BF.ADD TS.ADD`);

/** Writes that may leave no key, since they take members away or have a condition. */
const MAY_LEAVE_NO_KEY = names(`
  HDEL LREM LTRIM LINSERT SREM ZREM ZREMRANGEBYSCORE ZREMRANGEBYRANK ZREMRANGEBYLEX SETRANGE XDEL XTRIM XACK
  JSON.DEL JSON.MERGE`);

export function nameOf([name]: Command): string {
  return String(name).toUpperCase();
}

/** A command that is `unplannable` is one that is sent for its reply, waits, runs a script or changes the connection. */
export function kindOf(command: Command): 'read' | 'write' | 'unplannable' {
  const name = nameOf(command);
  const hasOption = (from: number, pattern: RegExp): boolean =>
    command.slice(from).some((word) => pattern.test(String(word)));
  if (READS.has(name)) return name === 'XREAD' && hasOption(1, /^BLOCK$/i) ? 'unplannable' : 'read';
  if (
    name.endsWith('SET') &&
    ACKNOWLEDGED.has(name) &&
    !name.endsWith('MSET') &&
    hasOption(3, /^(NX|XX|GET|IF\w+)$/i)
  )
    return 'unplannable';
  return ACKNOWLEDGED.has(name) || EXPIRIES.has(name) || COUNTED.has(name) ? 'write' : 'unplannable';
}

export function isAcknowledged(command: Command): boolean {
  return ACKNOWLEDGED.has(nameOf(command));
}

export function isExpiry(command: Command): boolean {
  return EXPIRIES.has(nameOf(command));
}

/** Whether a key to which this write gives a value is sure to exist afterwards. */
export function leavesKey(command: Command): boolean {
  const name = nameOf(command);
  if (!/^(ZADD|GEOADD|XADD)$/.test(name)) return !MAY_LEAVE_NO_KEY.has(name);
  return !command.slice(2).some((word) => /^(XX|NOMKSTREAM)$/i.test(String(word)));
}

/** The keys that a read looks at. */
export function keysReadBy(command: Command): string[] {
  const takesSeveral = /^(MGET|EXISTS|PFCOUNT|XREAD|XINFO|JSON\.MGET|[SZ](INTER|UNION|DIFF)\w*|\w+_RO)$/;
  if (/^(KEYS|SCAN|PING|ECHO|INFO|PUBSUB)$/.test(nameOf(command))) return [];
  return command.slice(1, takesSeveral.test(nameOf(command)) ? undefined : 2).map(String);
}

/** The keys that a write changes, each with its new value: null if it is removed, and undefined if only Redis knows. */
export function valuesWrittenBy(
  command: Command,
): [key: string, value: string | Buffer | null | undefined][] {
  const [, ...args] = command;
  const key = String(args[0]);
  switch (nameOf(command)) {
    case 'PUBLISH':
    case 'SPUBLISH':
      return [];
    case 'SET':
      return [[key, args[1]]];
    case 'SETEX':
    case 'PSETEX':
      return [[key, args[2]]];
    case 'MSET':
      return args.flatMap((name, at) => (at % 2 === 0 ? [[String(name), args[at + 1]]] : []));
    case 'DEL':
    case 'UNLINK':
      return args.map((name) => [String(name), null]);
    case 'RENAME':
      return [
        [key, null],
        [String(args[1]), undefined],
      ];
    default:
      return [[key, undefined]];
  }
}
