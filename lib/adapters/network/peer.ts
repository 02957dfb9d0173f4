import type { Socket } from 'node:net';

/** The other end of a connection, under each name that it is known by. A Unix socket's name is its path. */
export interface Peer {
  readonly names: readonly (string | null | undefined | false)[];
  readonly port: number | string | null | undefined;
}

const PEER = Symbol.for('nestjs-plannable.peer');

type KnownSocket = Socket & {
  [PEER]?: Peer;
  _host?: string | null;
  servername?: string | false | null;
  /** The server that accepted it. */
  server?: { address?(): unknown } | null;
  /** The socket beneath a TLS socket. */
  _parent?: KnownSocket | null;
};

export function peerOfUrl({ hostname, port, protocol }: URL): Peer {
  return { names: [hostname], port: port || (protocol === 'https:' ? 443 : 80) };
}

/** Notes where a socket is connecting to, since Node reports that only once it has connected. */
export function rememberPeer(socket: KnownSocket, peer: Peer): void {
  socket[PEER] = peer;
}

export function peerOfSocket(socket: KnownSocket): Peer {
  const { names = [], port = socket.remotePort } = socket[PEER] ?? socket._parent?.[PEER] ?? {};
  if (!isAccepted(socket))
    return { names: [...names, socket._host, socket.servername, socket.remoteAddress], port };
  // The client of a Unix socket has no name, so it goes by the server's path.
  const path = socket.server?.address?.();
  return { names: [socket.remoteAddress, typeof path === 'string' && path], port };
}

/** Whether this is the server's end of a connection. */
export function isAccepted(socket: KnownSocket): boolean {
  return Boolean(socket.server ?? socket._parent?.server);
}

/** Whether this socket leads to a host or to a Unix socket's path, as a pipe to another process does not. */
export function hasPeer(socket: KnownSocket): boolean {
  return Boolean(socket[PEER] ?? socket._parent?.[PEER] ?? socket.remoteAddress) || isAccepted(socket);
}

export function describePeer({ names, port }: Peer): string {
  return [names.find(Boolean) ?? 'an unknown host', port].filter(Boolean).join(':');
}

/** A pattern is `host` or `*.domain`, with or without `:port`, or `*` for every peer. */
export function isAllowed(patterns: readonly string[], { names, port }: Peer): boolean {
  if (patterns.includes('*')) return true;
  const spellings = names
    .flatMap((name) => (name ? [name, `${name}:${port}`, `[${name}]`, `[${name}]:${port}`] : []))
    .concat(names.flatMap((name) => (name && name.startsWith('[') ? [name.slice(1, -1)] : [])))
    .map((spelling) => spelling.toLowerCase());
  const isMatch = (pattern: string): boolean =>
    spellings.some((name) => (pattern.startsWith('*.') ? name.endsWith(pattern.slice(1)) : name === pattern));
  return patterns.some((pattern) => isMatch(pattern.toLowerCase()));
}
