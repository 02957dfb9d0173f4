import type { Socket } from 'node:net';

/** Settles when a socket's next write may go: with nothing, or with the error for which the socket is being closed. */
const queues = new WeakMap<Socket, Promise<Error | undefined>>();

/** Whether a write to this socket must go through `queueWrite`, to keep its place behind an earlier one. */
export function hasQueue(socket: Socket): boolean {
  return queues.has(socket);
}

/**
 * Keeps later writes waiting for a permission. If it is refused, `close` is called, and none of them is sent: a client
 * that matches replies to requests by their order would give each caller the reply meant for the next.
 */
export function holdWrites(socket: Socket, permission: Promise<void>, close: (error: Error) => void): void {
  const refusal = permission.then(
    () => undefined,
    (error: Error) => error,
  );
  append(socket, async (closing) => {
    const error = closing ?? (await refusal);
    if (error && !closing) close(error);
    return error;
  });
}

/** Makes a write in its turn and once it is permitted, or else fails it. */
export function queueWrite(
  socket: Socket,
  permission: Promise<void> | undefined,
  write: () => unknown,
  fail: (error: unknown) => void,
): void {
  permission?.catch(() => {});
  append(socket, async (closing) => {
    try {
      if (closing) throw closing;
      await permission;
      write();
    } catch (error) {
      fail(error);
    }
    return closing;
  });
}

/** For a socket that is connecting anew. */
export function resetWrites(socket: Socket): void {
  queues.delete(socket);
}

function append(socket: Socket, step: (closing: Error | undefined) => Promise<Error | undefined>): void {
  const last = Promise.resolve(queues.get(socket)).then(step);
  queues.set(socket, last);
  void last.then((closing) => !closing && queues.get(socket) === last && queues.delete(socket));
}
