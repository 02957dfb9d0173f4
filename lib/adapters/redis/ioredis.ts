import { defines, type Adapter } from '../adapter.js';
import { guardingScope } from '../network/exemptions.js';
import type { Peer } from '../network/peer.js';
import { patch } from '../patch.js';
import type { Command } from './commands.js';
import { guardConnections, scopeFor } from './connections.js';
import { RedisSession, type RedisConnection } from './redis-session.js';

interface QueuedCommand {
  readonly name: string;
  readonly args: (string | Buffer)[];
  readonly promise: Promise<unknown>;
  resolve(reply: unknown): void;
  reject(error: unknown): void;
  transformReply(reply: unknown): unknown;
  setReplyContext?(context: unknown): void;
}

interface Client {
  readonly options: Readonly<{ host?: string; port?: number; path?: string; db?: number }>;
  readonly condition?: unknown;
  sendCommand(command: QueuedCommand, ...rest: unknown[]): unknown;
  pipeline(): Readonly<{ sendCommand(command: QueuedCommand): unknown; exec(): Promise<unknown> }>;
}

type CommandClass = new (name: string, args: Command) => QueuedCommand;

/** ioredis's `Redis` and `Cluster`. Pipelines, transactions and scripts all go through `sendCommand`. */
export const ioredis: Adapter = {
  recognizes: (candidate) =>
    defines(candidate, 'sendCommand', 'connect', 'duplicate') && 'defineCommand' in candidate,

  install(prototype) {
    guardConnections(prototype);
    // Auto-pipelining sends many requests' commands in the context of the first. It skips a client that is a pipeline.
    Object.defineProperty(prototype, 'isPipeline', {
      configurable: true,
      get: () => guardingScope() && true,
    });

    patch<(this: Client, command: QueuedCommand, ...rest: unknown[]) => unknown>(
      prototype,
      'sendCommand',
      function (send, command, ...rest) {
        const { host, path, port } = this.options;
        const scope = scopeFor(() => ({ names: [path ?? host], port }));
        if (!scope) return send.call(this, command, ...rest);
        if (scope.closed) {
          scope
            .late('A Redis command', () => void send.call(this, command))
            .catch((error) => command.reject(error));
          return command.promise;
        }
        command.setReplyContext?.(this.condition ?? this.options);
        RedisSession.of(scope, serverOf(this), this.options.db)
          .answer([command.name, ...command.args], connectionOf(this, command))
          .then(
            (reply) => command.resolve(reply),
            (error) => command.reject(error),
          );
        return command.promise;
      },
    );
  },
};

function serverOf({ options: { host, path, port } }: Client): Peer {
  return path ? { names: [path], port: undefined } : { names: [host], port };
}

function connectionOf(client: Client, sample: QueuedCommand): RedisConnection {
  // The arguments have their key prefix already, and the caller's own command will transform the reply.
  const toQueued = ([name, ...args]: Command): QueuedCommand =>
    Object.assign(new (sample.constructor as CommandClass)(String(name), args), {
      transformReply: (reply: unknown) => reply,
    });
  return {
    client,
    text: (value) => Buffer.from(value),
    send: (commands) => Promise.all(commands.map((command) => client.sendCommand(toQueued(command)))),
    transact: (commands) => {
      const [pipeline, all] = [client.pipeline(), [['multi'], ...commands, ['exec']].map(toQueued)];
      for (const command of all) pipeline.sendCommand(command);
      return pipeline.exec().then(() => all.at(-1)!.promise);
    },
  };
}
