const DEPTH = 60;
const SHOWN = 6;

/** The stack's frames from the caller of `guard` outward, without Node's own. */
export function framesAbove(guard: (...args: never[]) => unknown): string[] {
  const { stackTraceLimit } = Error;
  const trace = { stack: '' };
  Error.stackTraceLimit = DEPTH;
  Error.captureStackTrace(trace, guard);
  Error.stackTraceLimit = stackTraceLimit;
  return trace.stack
    .split('\n')
    .slice(1)
    .filter((frame) => !/[( ]node:|<anonymous>\)$|[\\/]adapters[\\/](network[\\/]|patch\.)/.test(frame));
}

/** The app's own frames, or the package's if it called from a callback of its own. */
export function callSite(): string {
  const frames = framesAbove(callSite);
  const own = frames.filter((frame) => !frame.includes('node_modules'));
  return (own.length > 0 ? own : frames).slice(0, SHOWN).join('\n');
}
