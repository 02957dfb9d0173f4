import { constants } from 'node:fs';
import { devNull } from 'node:os';
import { dirname } from 'node:path';
import { realEntry, realTarget, statsOf } from './real-path.js';

const { O_WRONLY, O_RDWR, O_CREAT, O_EXCL, O_TRUNC, COPYFILE_EXCL } = constants;

/** What a call would do to one real path. */
export interface Change {
  readonly action: 'create' | 'create-folder' | 'alter' | 'remove' | 'replace';
  readonly path: string;
}

type ChangesOf = (...args: unknown[]) => Change[];

/** Writing to these changes no file. */
const DEVICES = new Set([devNull, '/dev/stdout', '/dev/stderr', '/dev/tty', '/dev/fd/1', '/dev/fd/2']);

const alter: ChangesOf = (path) => change(realTarget(text(path)), { present: 'alter' });
const alterEntry: ChangesOf = (path) => change(realEntry(text(path)), { present: 'alter' });
const remove: ChangesOf = (path) => change(realEntry(text(path)), { present: 'remove' });
const create: ChangesOf = (path) => change(realEntry(text(path)), { missing: 'create' });
const replace: ChangesOf = (path) => change(realEntry(text(path)), { missing: 'create', present: 'replace' });

/**
 * The changes that each method of Node's `fs` binding would make, given its arguments. A call that can only fail or do
 * nothing, such as the removal of a missing file, makes none.
 */
export const CHANGES: Readonly<Record<string, ChangesOf>> = {
  open,
  openFileHandle: open,
  readFileUtf8: open,
  writeFileUtf8: (path, _data, flags) => open(path, flags),
  copyFile: (_from, to, mode) => open(to, O_WRONLY | O_CREAT | (Number(mode) & COPYFILE_EXCL ? O_EXCL : 0)),
  mkdir: (path, _mode, recursive) => (recursive ? createFolders(text(path)) : createFolder(text(path))),
  mkdtemp: (prefix) => [{ action: 'create-folder', path: realEntry(`${text(prefix)}XXXXXX`) }],
  rename: (from, to) => [...remove(from), ...replace(to)],
  // A hard link is a second name through which the file could be changed.
  link: (from, to) => [...alterEntry(from), ...alter(from), ...create(to)],
  symlink: (_target, path) => create(path),
  unlink: remove,
  rmdir: remove,
  rmSync: remove,
  chmod: alter,
  chown: alter,
  utimes: alter,
  lchown: alterEntry,
  lutimes: alterEntry,
  // Despite its name, it makes the folders above the destination.
  cpSyncCheckPaths: (_from, to) => createFolders(dirname(text(to))),
  cpSyncOverrideFile: (_from, to) => replace(to),
};

/** Node has by now turned a URL into a string. Bytes arrive as they were given. */
export function text(path: unknown): string {
  return typeof path === 'string' ? path : Buffer.from(path as Uint8Array).toString();
}

function open(path: unknown, flags: unknown): Change[] {
  const has = (flag: number): boolean => (Number(flags) & flag) !== 0;
  const writes = has(O_WRONLY | O_RDWR | O_TRUNC);
  if (typeof path === 'number' || !(writes || has(O_CREAT)) || DEVICES.has(text(path))) return [];
  if (has(O_CREAT) && has(O_EXCL)) return create(path);
  return change(realTarget(text(path)), { missing: has(O_CREAT) && 'create', present: writes && 'alter' });
}

function createFolder(path: string): Change[] {
  return change(realEntry(path), { missing: 'create-folder' });
}

function createFolders(path: string): Change[] {
  if (statsOf(path) || dirname(path) === path) return [];
  return [...createFolders(dirname(path)), ...createFolder(path)];
}

function change(
  path: string,
  actions: Partial<Record<'missing' | 'present', Change['action'] | false>>,
): Change[] {
  // A name that is not UTF-8 cannot be looked up as text, so it may well be an existing file's.
  if (path.includes('\uFFFD')) return [{ action: 'alter', path }];
  const action = statsOf(path) ? actions.present : actions.missing;
  return action ? [{ action, path }] : [];
}
