import type { IncomingHttpHeaders } from 'node:http';
import type { Capture } from '../../../plan/capture.js';
import type { IssueInput } from '../../../plan/issue.js';
import { forEachInSteps, type Steps } from '../../../plan/pacing.js';
import { holdsCredential } from '../../../plan/redact/credentials.js';
import { isBlank, looksRandom } from '../../../plan/redact/secret-values.js';
import { headerKind } from './header-kinds.js';
import type { HeaderReads } from './header-reads.js';

const LANGUAGE_TAG = /^[a-z]{2}([-_][a-z]{2,4})?$/i;
/** A shorter value counts as written only where it is a whole cell or string. */
const MIN_SUBSTRING = 4;

type Digest = (text: string) => string;

/** What a preview has found out about the headers that the module does not list. It is stored with the request. */
export type InferredHeaders = Readonly<{
  /** Those that are part of the request after all, and are replayed. */
  values: Readonly<Record<string, string>>;
  /** Those that the app read and that are not stored. A digest tells whether execute has the same value. */
  digests: Readonly<Record<string, string>>;
}>;

/**
 * Decides which unlisted headers to store. Any header may be a credential under a name of the app's own, so one is stored
 * only with evidence that it is not: a well-known kind of name, or a value that the plan holds anyway and that no
 * middleware or guard asked for.
 */
export function* inferHeaders(
  unlisted: readonly (readonly [name: string, value: string])[],
  { ahead, handler }: HeaderReads,
  capture: Capture,
  digest: Digest,
): Steps<{ inferred: InferredHeaders; notes: IssueInput[] }> {
  const values: [string, string][] = [];
  const digests: [string, string][] = [];
  const notes: IssueInput[] = [];

  for (const [name, value] of unlisted) {
    const kind = headerKind(name);
    if (kind === 'credential' || holdsCredential(value, (text) => text)) continue;
    const isAskedFor = ahead.wasAskedFor(name) || handler.wasAskedFor(name);
    const mayBeWritten = kind !== 'preference' && (isAskedFor || handler.wasRead(name));
    const isWritten = mayBeWritten && !isBlank(value) && (yield* holds(capture, value));
    const isPlainInput = isWritten || (isAskedFor && !isBlank(value) && LANGUAGE_TAG.test(value));
    const isStored = {
      preference: true,
      client: isAskedFor || isWritten,
      tracing: isWritten,
      tenant: false,
      other: isPlainInput && !ahead.wasAskedFor(name) && !looksRandom(value),
    }[kind];

    if (isStored) values.push([name, value]);
    else if (isAskedFor && kind !== 'tracing') {
      digests.push([name, digest(value)]);
      if (handler.wasAskedFor(name) || (kind === 'other' && isPlainInput)) notes.push(notReplayed(name));
    }
  }
  return { inferred: { values: Object.fromEntries(values), digests: Object.fromEntries(digests) }, notes };
}

/** The repair for a refused execution whose request lacks a header that the preview read, or has another value in it. */
export function changedHeaderRepair(
  inferred: InferredHeaders | undefined,
  live: IncomingHttpHeaders,
  digest: Digest,
): string | undefined {
  const changed = Object.entries(inferred?.digests ?? {})
    .filter(([name, then]) => typeof live[name] !== 'string' || digest(live[name]) !== then)
    .map(([name]) => name);
  if (changed.length === 0) return undefined;
  return `The app reads the header ${changed.join(' and ')}, which execute did not send as the preview did. ${replayAdvice(changed)}`;
}

function notReplayed(name: string): IssueInput {
  const message = `The app read the header ${name}, which is not stored with the plan.`;
  return { code: 'header_not_replayed', message, repair: replayAdvice([name]) };
}

function replayAdvice(names: readonly string[]): string {
  const list = names.map((name) => `'${name.replaceAll("'", "\\'")}'`).join(', ');
  return `Send the same value with execute or, unless it is a credential, add replayHeaders: [${list}] to PlannableModule's options.`;
}

/** Whether a row that the run writes, or an effect of it, has this text. */
function* holds({ changes, effects }: Capture, value: string): Steps<boolean> {
  const quoted = JSON.stringify(value);
  const parts = value.length < MIN_SUBSTRING ? [quoted] : [value, quoted.slice(1, -1)];
  let found = false;
  const search = (text: string | null): void => {
    found ||= text !== null && (text === value || parts.some((part) => text.includes(part)));
  };
  for (const { items } of changes) yield* forEachInSteps(items, ({ after }) => after?.forEach(search));
  for (const { items } of effects) yield* forEachInSteps(items, ({ compared }) => search(compared));
  return found;
}
