import { mkdir, rm, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { Injectable } from '@nestjs/common';
import { Effect } from 'nestjs-plannable';
import { Settings } from '../settings.js';
import type { StoredObject } from './stored-object.entity.js';

/** The contents of stored objects: one file each, named by the object's id. */
@Injectable()
export class ObjectFiles {
  constructor(private readonly settings: Settings) {}

  fileOf(objectId: number): string {
    return path.join(this.settings.storageDir, String(objectId));
  }

  @Effect({ type: 'file_written', describe: (object: StoredObject) => ({ path: object.path }) })
  async write(object: StoredObject, contents: Buffer): Promise<void> {
    await mkdir(this.settings.storageDir, { recursive: true });
    await writeFile(this.fileOf(object.id), contents);
  }

  /** A missing file is no error, since an effect may be delivered twice. */
  @Effect({ type: 'file_removed', describe: (object: StoredObject) => ({ path: object.path }) })
  async remove(object: StoredObject): Promise<void> {
    await rm(this.fileOf(object.id), { force: true });
  }
}
