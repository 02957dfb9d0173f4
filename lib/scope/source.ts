import type { SourceRead } from '../plan/capture.js';
import { Blocker } from '../plan/issue.js';
import { searchableText } from '../plan/json.js';
import { UnserializableError } from '../plan/plain-data.js';
import { UnknownClassError } from './arguments/argument-codec.js';
import { currentContext, inContext } from './context.js';
import { asDeclaredType, awaitResult, type EffectDefinition, type Method } from './effect.js';
import { whenKnown } from './inline-calls.js';
import type { EffectTargets } from './targets.js';

export interface SourceDefinition extends Pick<EffectDefinition, 'method' | 'returns'> {
  readonly name: string;
  readonly version?: ((result: unknown) => unknown) | undefined;
  readonly maxAge?: number | undefined;
}

/** Records each call of a source in a scope or in a decision's GET, and lets it past the network guard. */
export function wrapSource(original: Method, definition: SourceDefinition): Method {
  return function (...args) {
    const context = currentContext();
    const { scope, recorder, outbound } = context ?? {};
    const call = (): unknown => original.apply(this, args);
    const reader = scope ?? recorder;
    if (!reader || outbound || scope?.closed) return call();

    let storedCall: Pick<SourceRead, 'target' | 'args'>;
    try {
      storedCall = storedCallOf(reader.app.targets, this, definition, args, original);
    } catch (error) {
      if (!(error instanceof Blocker)) throw error;
      if (scope) throw scope.findings.refuse(error);
      recorder!.unrecorded.push(error.message);
      return call();
    }
    scope?.transaction.provenance.note('sent', () => [[JSON.stringify(storedCall.args)]]);
    const { name, maxAge = null, returns } = definition;
    const read = { name, maxAge, at: Date.now(), ...storedCall };
    const callAndWait = (): unknown => awaitResult(call());
    const result = inContext({ ...context, outbound: 'source' }, returns === 'value' ? call : callAndWait);
    const recorded = whenKnown(result, (value) => {
      reader.sources.push({ ...read, version: versionOf(definition, value) });
      scope?.transaction.noteKnown(() => searchableText(value));
    });
    if (returns === 'value') return recorded;
    return asDeclaredType(definition, scope ? scope.track(() => recorded as Promise<unknown>) : recorded);
  };
}

/** Null for a source with no version marker, and for a result that has none. */
export function versionOf({ version }: SourceDefinition, result: unknown): string | null {
  const marker = version?.(result) as string | number | Date | null | undefined;
  if (marker === undefined || marker === null) return null;
  return typeof marker === 'object' ? JSON.stringify(marker) : String(marker);
}

/** The source's name and its encoded arguments, with which an execution calls it again. */
function storedCallOf(
  targets: EffectTargets,
  instance: object,
  { name, method, version }: SourceDefinition,
  args: unknown[],
  original: Method,
): Pick<SourceRead, 'target' | 'args'> {
  const target = targets.nameOf(instance, method);
  const unrepeatable = (why: string, repair?: string): Blocker =>
    new Blocker(
      'source_not_repeatable',
      `The source ${name} could not be read again at execute: ${why}.`,
      repair ?? 'Put it on an injected provider, and pass it plain data.',
    );
  if (target === undefined) throw unrepeatable('it is not on a provider');
  try {
    // A source with no version is never called again, so it does not matter what its code needs of an argument.
    const source = version ? String(original) : '';
    return { target, args: targets.codec.encode(args, { onlyReads: true, source }) };
  } catch (error) {
    if (!(error instanceof UnserializableError)) throw error;
    const repair = error instanceof UnknownClassError ? error.repair : undefined;
    throw unrepeatable(`an argument holds ${error.message}`, repair);
  }
}
