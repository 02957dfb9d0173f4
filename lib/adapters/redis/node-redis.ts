import { AsyncResource } from 'node:async_hooks';
import { outsideScope } from '../../scope/context.js';
import { defines, type Adapter } from '../adapter.js';
import { guardingScope } from '../network/exemptions.js';
import type { Peer } from '../network/peer.js';
import { patch } from '../patch.js';
import { nameOf, type Command } from './commands.js';
import { guardConnections, scopeFor } from './connections.js';
import { RedisSession, refuseRedisCommand, type RedisConnection } from './redis-session.js';

interface Client {
  readonly options?: Readonly<{
    database?: number;
    socket?: Readonly<{ host?: string; port?: number; path?: string }>;
  }>;
  /** The client that this one is a view of, as `withTypeMapping` gives. */
  readonly _self?: object;
  sendCommand(command: Command, options?: unknown): Promise<unknown>;
}

type Send = (this: Client, command: Command, options?: unknown) => Promise<unknown>;
type SendAll = (
  this: Client,
  commands: readonly Readonly<{ args: Command }>[],
  ...rest: unknown[]
) => Promise<unknown>;
type Method = (this: Client, ...args: unknown[]) => unknown;

interface Pool {
  execute(task: (client: Client) => Promise<unknown[]>): Promise<unknown[]>;
}

/** The pool that each pooled client belongs to. */
const pools = new WeakMap<object, Pool>();

/** The client of node-redis 5 and later. Its clusters, pools and sentinels send through such clients. */
export const nodeRedis: Adapter = {
  recognizes: (candidate) => defines(candidate, 'sendCommand', '_executeMulti', '_executePipeline', 'QUIT'),

  install(prototype) {
    guardConnections(prototype);
    patch<Send>(prototype, 'sendCommand', function (send, command, options) {
      return answerAll(
        this,
        [command],
        options,
        () => send.call(this, command, options),
        ([reply]) => reply,
      );
    });
    patch<SendAll>(prototype, '_executePipeline', function (send, commands, ...rest) {
      const all = commands.map(({ args }) => args);
      return answerAll(
        this,
        all,
        undefined,
        () => send.call(this, commands, ...rest),
        (replies) => replies,
      );
    });
    patch<SendAll>(prototype, '_executeMulti', function (send, commands, ...rest) {
      const all = [['MULTI'], ...commands.map(({ args }) => args), ['EXEC']];
      return answerAll(
        this,
        all,
        undefined,
        () => send.call(this, commands, ...rest),
        (replies) => replies.at(-1),
      );
    });
  },
};

/** A pool starts a waiting task in the context of the one that has just finished. */
export const nodeRedisPool: Adapter = {
  recognizes: (candidate) => defines(candidate, 'execute', 'sendCommand', 'MULTI'),

  install(prototype) {
    guardConnections(prototype);
    patch<Method>(prototype, 'execute', function (execute, task) {
      const bound = AsyncResource.bind(task as (client: Client) => unknown);
      return execute.call(this, (client: Client) => {
        pools.set(client._self ?? client, this as unknown as Pool);
        return bound(client);
      });
    });
  },
};

/** The clients of node-redis 4 whose methods are running, innermost last. Its command queue cannot otherwise tell. */
const callers: Client[] = [];

/** The client of node-redis 4, whose commands do not go through a public method. `nodeRedisQueue` answers them. */
export const nodeRedis4: Adapter = {
  recognizes: (candidate) => defines(candidate, 'sendCommand', 'multiExecutor', 'QUIT'),

  install(prototype) {
    guardConnections(prototype);
    const sending = Object.getOwnPropertyNames(prototype).filter(
      (name) => defines(prototype, name) && !/^(constructor|connect|disconnect|quit|QUIT)$/.test(name),
    );
    for (const name of sending) {
      patch<Method>(prototype, name, function (method, ...args) {
        callers.push(this);
        try {
          return method.apply(this, args);
        } finally {
          callers.pop();
        }
      });
    }
  },
};

/** Whatever reaches a client's command queue in a run would be written in the context of whoever flushes it. */
export const nodeRedisQueue: Adapter = {
  recognizes: (candidate) => defines(candidate, 'addCommand', 'subscribe', 'flushAll'),

  install(prototype) {
    for (const name of ['addCommand', 'subscribe', 'unsubscribe']) {
      patch<Method>(prototype, name, function (add, ...args) {
        const [client, [command, options]] = [callers.at(-1), args as [Command, unknown]];
        const scope = client ? scopeFor(() => serverOf(client)) : guardingScope();
        if (!scope) return add.apply(this, args);
        if (!client || name !== 'addCommand')
          return Promise.reject(
            refuseRedisCommand(scope, name === 'addCommand' ? nameOf(command) : name.toUpperCase()),
          );
        return answerAll(
          client,
          [command],
          options,
          () => client.sendCommand(command, options),
          ([reply]) => reply,
        );
      });
    }
  },
};

function serverOf({ options }: Client): Peer {
  const { host = 'localhost', port = 6379, path } = options?.socket ?? {};
  return path ? { names: [path], port: undefined } : { names: [host], port };
}

function answerAll(
  client: Client,
  commands: readonly Command[],
  options: unknown,
  sendReally: () => Promise<unknown>,
  pick: (replies: unknown[]) => unknown,
): Promise<unknown> {
  const scope = scopeFor(() => serverOf(client));
  if (!scope) return guardingScope() ? outsideScope(sendReally) : sendReally();
  if (scope.closed) return scope.late('A Redis command', sendReally);
  const sendThrough = (through: Client, all: readonly Command[]): Promise<unknown[]> =>
    Promise.all(all.map((command) => through.sendCommand(command, options)));
  const send = (all: readonly Command[]): Promise<unknown[]> => {
    // By the commit, a pooled client has gone back to its pool.
    const pool = scope.committed && pools.get(client._self ?? client);
    return pool ? pool.execute((lent) => sendThrough(lent, all)) : sendThrough(client, all);
  };
  const connection: RedisConnection = {
    client,
    send,
    transact: (all) => send([['MULTI'], ...all, ['EXEC']]),
    text: String,
  };
  const session = RedisSession.of(scope, serverOf(client), client.options?.database);
  return Promise.all(commands.map((command) => session.answer(command, connection))).then(pick);
}
