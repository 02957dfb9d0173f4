import { ChildProcess } from 'node:child_process';
import { PassThrough } from 'node:stream';

const STANDARD_STREAMS = [0, 1, 2] as const;

/** Whether a process can be handed to its caller before it has started. One with a message channel cannot. */
export function canStartLate(stdio: unknown): boolean {
  return !Array.isArray(stdio) || (stdio.length <= STANDARD_STREAMS.length && !stdio.includes('ipc'));
}

/**
 * Starts a process once it is permitted. The caller holds `child` by then, which stands in for the real one: it has
 * streams of its own, and repeats the real one's events.
 */
export function startLate(
  child: ChildProcess,
  stdio: unknown,
  permission: Promise<void>,
  start: (real: ChildProcess) => void,
): void {
  const isPiped = (fd: number): boolean => ((Array.isArray(stdio) ? stdio[fd] : stdio) ?? 'pipe') === 'pipe';
  const streams = STANDARD_STREAMS.map((fd) => (isPiped(fd) ? new PassThrough() : null));
  const [stdin, stdout, stderr] = streams;
  const kill = (signal?: NodeJS.Signals | number): boolean => {
    child.once('spawn', () => child.kill(signal));
    return true;
  };
  Object.assign(child, { stdin, stdout, stderr, stdio: streams, kill });

  permission
    .then(() => {
      const real = new ChildProcess();
      start(real);
      Object.assign(child, { pid: real.pid, kill: real.kill.bind(real) });
      if (real.stdin) stdin?.pipe(real.stdin).on('error', (error) => stdin.destroy(error));
      if (stdout) real.stdout?.pipe(stdout);
      if (stderr) real.stderr?.pipe(stderr);
      for (const event of ['spawn', 'error', 'exit', 'close']) {
        real.on(event, (...args: unknown[]) => {
          Object.assign(child, { exitCode: real.exitCode, signalCode: real.signalCode, killed: real.killed });
          child.emit(event, ...args);
        });
      }
    })
    .catch((error: unknown) => {
      for (const stream of [stdout, stderr]) stream?.end();
      child.once('error', () => {}).emit('error', error);
      child.emit('close', null, null);
    });
}
