/** A getter that makes a new object each time has no end, so there is a limit here too. */
const MOST_LEVELS = 1_000_000;

/** An object or an array that is being written. */
interface Level {
  readonly container: object;
  readonly keys: Iterator<string | number>;
  isEmpty: boolean;
}

export function isStackOverflow(error: unknown): boolean {
  const { name, message } = Object(error) as Partial<Error>;
  return name === 'RangeError' && message!.includes('call stack');
}

/** What `JSON.stringify` gives with a replacer, made by a loop. It is slower, and no nesting overflows the stack. */
export function stringifyDeep(value: unknown, replace: (item: unknown) => unknown): string | undefined {
  const parts: string[] = [];
  const levels: Level[] = [];
  const open = new Set<object>();

  /** Writes `lead` and the start of an item. Returns false, and writes nothing, if JSON leaves the item out. */
  const write = (lead: string, given: unknown, key: string): boolean => {
    const { toJSON } = Object(given) as { toJSON?: unknown };
    const item = replace(typeof toJSON === 'function' ? toJSON.call(given, key) : given);
    if (typeof item !== 'object' || item === null) {
      const text = JSON.stringify(item) as string | undefined;
      if (text !== undefined) parts.push(lead, text);
      return text !== undefined;
    }
    if (open.has(item) || levels.length >= MOST_LEVELS)
      throw new TypeError('The value is nested without end.');
    open.add(item);
    parts.push(lead, Array.isArray(item) ? '[' : '{');
    levels.push({
      container: item,
      keys: Array.isArray(item) ? item.keys() : Object.keys(item).values(),
      isEmpty: true,
    });
    return true;
  };

  if (!write('', value, '')) return undefined;
  for (let level; (level = levels.at(-1));) {
    const { container, keys } = level;
    const next = keys.next();
    if (next.done) {
      parts.push(Array.isArray(container) ? ']' : '}');
      open.delete(container);
      levels.pop();
      continue;
    }
    const [key, comma] = [String(next.value), level.isEmpty ? '' : ','];
    const item: unknown = Reflect.get(container, key);
    if (Array.isArray(container)) {
      if (!write(comma, item, key)) parts.push(comma, 'null');
      level.isEmpty = false;
    } else if (write(`${comma}${JSON.stringify(key)}:`, item, key)) level.isEmpty = false;
  }
  return parts.join('');
}
