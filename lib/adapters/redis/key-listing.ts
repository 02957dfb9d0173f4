import { nameOf, type Command } from './commands.js';

/** Whether each key that a run has written exists after its writes. Undefined if only Redis could tell. */
export type Existence = ReadonlyMap<string, boolean | undefined>;

/** The reply to KEYS or SCAN as it would be after the withheld writes. Undefined if only Redis could tell. */
export function listKeys(
  command: Command,
  existence: Existence,
  ask: (query: Command) => Promise<unknown>,
  text: (key: string) => unknown,
): Promise<unknown> | undefined {
  const isScan = nameOf(command) === 'SCAN';
  const matches = matcherOf((isScan ? optionOf(command, 'MATCH') : command[1]) ?? '*');
  const own = [...existence].filter(([key]) => matches(key));
  const added = own.flatMap(([key, exists]) => (exists ? [key] : []));
  const removed = new Set(own.flatMap(([key, exists]) => (exists ? [] : [key])));
  if (own.some(([, exists]) => exists === undefined)) return undefined;
  if (isScan && added.length > 0 && optionOf(command, 'TYPE') !== undefined) return undefined;

  const remaining = (keys: unknown): unknown[] =>
    (keys as unknown[]).filter((key) => !removed.has(String(key)));
  return ask(command).then(async (reply) => {
    if (!isScan) {
      const listed = new Set((reply as unknown[]).map(String));
      return [...remaining(reply), ...added.filter((key) => !listed.has(key)).map(text)];
    }
    const [cursor, keys] = reply as unknown[];
    if (String(cursor) !== '0') return [cursor, remaining(keys)];
    // A key that Redis has is on one of its pages. Those that it lacks go on the last.
    const isStored = await Promise.all(added.map(async (key) => Number(await ask(['EXISTS', key])) > 0));
    return [cursor, [...remaining(keys), ...added.filter((_key, at) => !isStored[at]).map(text)]];
  });
}

/** SCAN's options are pairs of a name and a value, after the cursor. */
function optionOf(command: Command, name: string): string | Buffer | undefined {
  return command.findLast(
    (_word, at) => at > 2 && at % 2 === 1 && String(command[at - 1]).toUpperCase() === name,
  );
}

/** Redis matches its patterns against bytes, so each byte becomes one character here. */
const bytesOf = (word: string | Buffer): string => Buffer.from(word).toString('latin1');

const literal = (character: string): string => `\\x${character.charCodeAt(0).toString(16).padStart(2, '0')}`;

/** Each step of a pattern is a star or matches one byte. One expression for it all could backtrack without end. */
function matcherOf(pattern: string | Buffer): (key: string) => boolean {
  const tokens = bytesOf(pattern).matchAll(/\[(\^?)((?:\\.|[^\]])*)\]?|\\?(.)/gs);
  const steps = [...tokens].map(([token, negation, members, character]) => {
    if (token === '*') return 'star';
    if (token === '?') return /./s;
    return new RegExp(members === undefined ? literal(character!) : `[${negation}${classOf(members)}]`);
  });
  return (key) => {
    const bytes = bytesOf(key);
    let [step, at, star, starAt] = [0, 0, -1, 0];
    while (at < bytes.length) {
      const next = steps[step];
      if (next === 'star') [star, starAt] = [step++, at];
      else if (next?.test(bytes[at]!)) [step, at] = [step + 1, at + 1];
      else if (star < 0) return false;
      else [step, at] = [star + 1, ++starAt];
    }
    return steps.slice(step).every((rest) => rest === 'star');
  };
}

/** The members of a class in brackets. Redis takes the ends of a range in either order. */
function classOf(members: string): string {
  return members.replaceAll(/\\(.)|(.)-(.)|./gs, (member, escaped?: string, from?: string, to?: string) =>
    from && to ? [from, to].toSorted().map(literal).join('-') : literal(escaped ?? member),
  );
}
