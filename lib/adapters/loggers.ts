import { outsideScope } from '../scope/context.js';
import { nodeRequire } from '../scope/node-require.js';
import { defines, type Adapter } from './adapter.js';
import { patch } from './patch.js';

type Method = (this: object, ...args: unknown[]) => unknown;

/** Each writer of log files: the methods by which it is known, and those that lead it to open, rotate or remove one. */
const WRITERS: readonly Readonly<{ knownBy: readonly string[]; methods: readonly string[] }>[] = [
  // winston's File transport.
  {
    knownBy: ['log', 'open', '_rotateFile'],
    methods: ['log', 'open', 'close', '_final', '_rotateFile', '_createLogDirIfNotExist'],
  },
  // file-stream-rotator, with which winston-daily-rotate-file opens its first file.
  { knownBy: ['getStream', 'addLogToAudit'], methods: ['getStream'] },
  // streamroller, which log4js writes with.
  { knownBy: ['_shouldRoll', '_renewWriteStream'], methods: ['_write', '_final', '_renewWriteStream'] },
  // sonic-boom, which pino writes with.
  { knownBy: ['reopen', 'end', 'destroy'], methods: ['reopen'] },
];

const isDailyRotateFile = (candidate: object): boolean =>
  defines(candidate, 'log') &&
  Object.getOwnPropertyDescriptor(candidate, 'name')?.value === 'dailyRotateFile';

/** `winston.transports`, whose getters load each transport when it is first used. */
const isTransportList = (candidate: object): boolean =>
  ['Console', 'File', 'Http', 'Stream'].every(
    (name) => 'get' in (Object.getOwnPropertyDescriptor(candidate, name) ?? {}),
  );

/**
 * Runs the file transports of loggers outside the scope. A log file serves every request, and a transport that fails to
 * open one writes nothing ever after. A handler's own change to the same file is still stopped.
 */
export const loggers: Adapter = {
  recognizes: (candidate) =>
    isTransportList(candidate) ||
    isDailyRotateFile(candidate) ||
    WRITERS.some(({ knownBy }) => defines(candidate, ...knownBy)),

  install(target) {
    // A handler may be the first to make a transport, so what a package would load only then is loaded now.
    if (isTransportList(target))
      return installOn((target as { File?: { prototype?: unknown } }).File?.prototype);
    if (!isDailyRotateFile(target)) return installOn(target);
    runOutsideScope(target, ['log', 'close']);
    const module = Object.values(nodeRequire.cache).find((loaded) => loaded?.exports === target.constructor);
    installOn(module?.require('file-stream-rotator'));
  },
};

function installOn(writer: unknown): void {
  if (typeof writer !== 'object' || writer === null) return;
  for (const { knownBy, methods } of WRITERS)
    if (defines(writer, ...knownBy)) runOutsideScope(writer, methods);
}

function runOutsideScope(writer: object, methods: readonly string[]): void {
  for (const name of methods.filter((method) => defines(writer, method))) {
    patch<Method>(writer, name, function (original, ...args) {
      return outsideScope(() => original.apply(this, args));
    });
  }
}
