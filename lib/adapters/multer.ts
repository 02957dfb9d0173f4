import optionalPackages from './packages/optional-packages.cjs';
import { loadedCopies } from './packages/package-copies.js';
import { patch } from './patch.js';

/** What multer's disk storage reports of a file, and adds to `request.file`. */
export interface DiskFile {
  destination: string;
  path: string;
}

type Callback<Result> = (error: unknown, result?: Result) => void;

interface DiskStorage {
  getDestination(request: object, file: object, done: Callback<string>): void;
}

type HandleFile = (this: DiskStorage, request: object, file: object, done: Callback<DiskFile>) => void;

/** Gives the folder to write to in place of the app's, or undefined to leave it so. */
export type Diversion = (destination: string) => string | undefined;

/** A global symbol, since another copy of this package may have made the patch. */
const DIVERSION = Symbol.for('nestjs-plannable.diversion');

let isPatched = false;

/** Lets `diversion` choose the folder of each file that multer's disk storage stores for one request. */
export function divertDiskStorage(request: object, diversion: Diversion): void {
  if (!isPatched) {
    for (const multer of new Set([optionalPackages.load('multer'), ...loadedCopies('multer/index.js')]))
      if (multer && 'diskStorage' in multer)
        patchDiskStorage(multer.diskStorage as (options: object) => object);
    isPatched = true;
  }
  Object.defineProperty(request, DIVERSION, { value: diversion });
}

function patchDiskStorage(diskStorage: (options: object) => object): void {
  const prototype = Object.getPrototypeOf(diskStorage({})) as object;
  patch<HandleFile>(prototype, '_handleFile', function (handleFile, request, file, done) {
    const diversion = Reflect.get(request, DIVERSION) as Diversion | undefined;
    if (!diversion) return handleFile.call(this, request, file, done);
    const getDestination: DiskStorage['getDestination'] = (_request, _file, found) =>
      this.getDestination(request, file, (error, destination) => {
        if (error) return found(error);
        let folder: string;
        try {
          folder = diversion(destination!) ?? destination!;
        } catch (failure) {
          return found(failure);
        }
        found(null, folder);
      });
    handleFile.call(
      Object.assign(Object.create(this) as DiskStorage, { getDestination }),
      request,
      file,
      done,
    );
  });
}
