import type { Debugger } from 'node:inspector';
import { types } from 'node:util';
import { bareForm, type Constants } from '../plan/unknowns/provenance.js';
import { forEachToken } from '../plan/unknowns/random-tokens.js';
import { logger } from '../scope/logger.js';
import { nodeRequire } from '../scope/node-require.js';

// A price id or a system user's UUID looks as random as a new token. What tells it apart is that the app had it before
// any request came: in its code, its environment or its configuration.

const OWN_SCRIPT = /^(?!node:)(?!.*[\\/]node_modules[\\/]).*[\\/]/;

/** How far into a provider its configuration is looked for, and how many values of all providers are looked at. */
const [MAX_DEPTH, MAX_VALUES] = [6, 200_000];

let inScripts: ReadonlySet<string> | undefined;

/** The words in the app's own scripts, in the environment, and in the plain data that these providers hold now. */
export function findConstants(providers: readonly object[]): Constants {
  inScripts ??= wordsIn(ownScripts());
  const configured = wordsIn([...Object.values(process.env), ...stringsIn(providers)]);
  return { has: (word) => inScripts!.has(word) || configured.has(word) };
}

function wordsIn(texts: readonly (string | undefined)[]): Set<string> {
  const words = new Set<string>();
  const add = (word: string): unknown => words.add(bareForm(word));
  for (const text of texts) {
    forEachToken(text ?? '', { name: '' }, add);
    // A word that is ordinary in a sentence may be taken for a token when it is a key.
    text?.match(/[\w-]{8,32}/g)?.forEach(add);
  }
  return words;
}

/** Only V8 knows the scripts of every module system and bundler. The session with it opens no port. */
function ownScripts(): string[] {
  try {
    const session = new (nodeRequire('node:inspector') as typeof import('node:inspector')).Session();
    const scripts: Debugger.ScriptParsedEventDataType[] = [];
    const sources: string[] = [];
    session.connect();
    session.on('Debugger.scriptParsed', ({ params }) => scripts.push(params));
    // A session with the thread's own V8 answers at once.
    session.post('Debugger.enable');
    for (const { scriptId } of scripts.filter(({ url }) => OWN_SCRIPT.test(url)))
      session.post('Debugger.getScriptSource', { scriptId }, (error, found) => {
        if (!error) sources.push(found.scriptSource);
      });
    session.disconnect();
    return sources;
  } catch (error) {
    logger.warn(
      `Plans will show random-looking constants as unknown, since the app's code cannot be read: ${String(error)}`,
    );
    return [];
  }
}

function stringsIn(providers: readonly object[]): string[] {
  const strings: string[] = [];
  const seen = new Set<unknown>(providers);
  let [level, budget] = [providers, MAX_VALUES];
  for (let depth = 0; depth < MAX_DEPTH; depth++) {
    const values = level.flatMap((holder) => (budget > 0 ? valuesOf(holder).slice(0, budget) : []));
    budget -= values.length;
    for (const value of values) if (typeof value === 'string') strings.push(value);
    level = values.filter((value): value is object => isData(value) && !seen.has(value) && !!seen.add(value));
  }
  return strings;
}

/** No getter or trap is called. */
function valuesOf(holder: object): unknown[] {
  if (types.isProxy(holder)) return [];
  if (types.isMap(holder) || types.isSet(holder)) return [...holder.keys(), ...holder.values()];
  return Object.values(Object.getOwnPropertyDescriptors(holder)).map(({ value }) => value as unknown);
}

function isData(value: unknown): boolean {
  if (typeof value !== 'object' || value === null || types.isProxy(value)) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  const isPlain = prototype === null || Object.getPrototypeOf(prototype) === null;
  return isPlain || Array.isArray(value) || types.isMap(value) || types.isSet(value);
}
