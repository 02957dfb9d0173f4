const DEPTH = 60;
const SHOWN = 6;

/** The frames of Node itself, and of the guards that stand in its place. */
const HIDDEN =
  /[( ]node:|<anonymous>\)$|[\\/]adapters[\\/]((network|files|processes)[\\/]|(patch|undeclared-effect)\.[jt]s)/;

/** The app's own frames, or the package's if it called from a callback of its own. */
export function callSite(): string {
  const { stackTraceLimit } = Error;
  const trace = { stack: '' };
  Error.stackTraceLimit = DEPTH;
  Error.captureStackTrace(trace, callSite);
  Error.stackTraceLimit = stackTraceLimit;
  const frames = trace.stack
    .split('\n')
    .slice(1)
    .filter((frame) => !HIDDEN.test(frame));
  const own = frames.filter((frame) => !frame.includes('node_modules'));
  return (own.length > 0 ? own : frames).slice(0, SHOWN).join('\n');
}
