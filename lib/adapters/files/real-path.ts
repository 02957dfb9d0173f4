import { lstatSync, readlinkSync, realpathSync, type Stats } from 'node:fs';
import { basename, dirname, isAbsolute, join, sep } from 'node:path';

/** The most symbolic links that Linux follows in one path. */
const MOST_LINKS = 40;

/** The file that a path leads to, with its links and `..` resolved as the system would. It need not exist. */
export function realTarget(path: string, links = 0): string {
  try {
    return realpathSync.native(path);
  } catch {
    if (dirname(path) === path) return path;
    const entry = inRealFolder(path, links);
    if (links >= MOST_LINKS || !statsOf(entry)?.isSymbolicLink()) return entry;
    const target = readlinkSync(entry);
    return realTarget(isAbsolute(target) ? target : dirname(entry) + sep + target, links + 1);
  }
}

/** The same, for a call that acts on a link itself. With a slash at its end, a path still means the link's target. */
export function realEntry(path: string): string {
  return path.endsWith('/') || path.endsWith(sep) ? realTarget(path) : inRealFolder(path, 0);
}

/** What is at a path, without following a link there. */
export function statsOf(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** Whether a real path is a folder, or lies anywhere below it. */
export function isWithin(folder: string, path: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

function inRealFolder(path: string, links: number): string {
  return join(realTarget(dirname(path), links), basename(path));
}
