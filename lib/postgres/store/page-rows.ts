import type { Capture } from '../../plan/capture.js';
import { paced, type Steps } from '../../plan/pacing.js';
import { pagesOf, reassemble, type Phase } from '../../plan/paging/pages.js';
import type { Connection } from '../wire/connection.js';
import type { Keyring } from './keyring.js';

type SealedPage = readonly [name: string, contents: Buffer];

const BYTES_PER_ROUND_TRIP = 512 * 1024;

/** About how many bytes of heap a page's rows take, for each character of its text. */
const PAGE_GROWTH = 3;

const INSERT = 'INSERT INTO plannable.page VALUES ($1, $2, $3)';
const SELECT_PLANNED = `SELECT name, contents FROM plannable.page WHERE plan_id = $1 AND name LIKE 'planned.%'`;

export function* sealPages(
  keyring: Keyring,
  id: string,
  capture: Capture,
  phase: Phase,
): Steps<SealedPage[]> {
  const sealed: SealedPage[] = [];
  for (const [name, page] of pagesOf(capture, phase))
    if (sealed.push([name, keyring.seal(`${id}/${name}`, page)]) > 1) yield;
  return sealed;
}

/** Inserts pages in the connection's open transaction. The last of them are sent with its next query. */
export async function insertPages(
  connection: Connection,
  id: string,
  pages: readonly SealedPage[],
): Promise<void> {
  let unsent = 0;
  for (const [name, contents] of pages) {
    unsent += contents.length;
    if (unsent < BYTES_PER_ROUND_TRIP) connection.defer(INSERT, [id, name, contents]);
    else await connection.query(INSERT, [id, name, contents]).then(() => (unsent = 0));
  }
}

/** Fills in the long groups of a planned capture. */
export async function readPages(
  connection: Connection,
  keyring: Keyring,
  id: string,
  capture: Capture,
): Promise<Capture> {
  const sealed = new Map((await connection.query(SELECT_PLANNED, [id])).rows as [string, string][]);
  await connection.meter?.(PAGE_GROWTH * [...sealed.values()].reduce((sum, { length }) => sum + length, 0));
  return paced(reassemble(capture, (name) => keyring.open(`${id}/${name}`, sealed.get(name))));
}
