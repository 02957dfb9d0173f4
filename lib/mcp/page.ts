/** What `/changes`, `/effects` and `/manifest` answer. */
export type ToolPage = Readonly<Record<string, unknown>>;

/** The lists that a cursor goes through. `states` runs beside `items`. */
const PAGED = ['rows', 'items', 'states', 'reads'];

/** The first `limit` entries of a page that was read from `path`, with a `next` that goes on from there. */
export function truncatePage(page: ToolPage, path: string, cursor: string, limit: number): ToolPage {
  const long = PAGED.filter((key) => Array.isArray(page[key]) && page[key].length > limit);
  if (long.length === 0) return page;
  // Every cursor ends in its offset.
  const next = (cursor || '0').replace(/(?<!\d)\d+$/, (offset) => String(Number(offset) + limit));
  return {
    ...page,
    ...Object.fromEntries(long.map((key) => [key, (page[key] as unknown[]).slice(0, limit)])),
    next: `${path}?cursor=${next}`,
  };
}

/** Splits a page into its list of entries and its other fields. Without a cursor, the entries are whole groups. */
export function partsOf(page: ToolPage): { header: ToolPage; entries: readonly unknown[] } {
  const key = [...PAGED, 'changes', 'effects'].find((name) => Array.isArray(page[name]))!;
  const { [key]: entries, next, ...header } = page;
  return { header: { next, ...header }, entries: entries as unknown[] };
}
