import { fromEvent, isObservable, takeUntil } from 'rxjs';
import { isRecord, type Json } from '../../plan/json.js';
import { unwrapped } from '../../plan/proxy-target.js';
import type { ArgumentCodec } from '../../scope/arguments/argument-codec.js';
import { inContext } from '../../scope/context.js';
import { awaitResult, type EffectDefinition } from '../../scope/effect.js';
import { versionOf } from '../../scope/source.js';
import { compensationType, type EffectTargets } from '../../scope/targets.js';
import { effectMethods } from '../decorators/effect.js';
import { sourceMethods } from '../decorators/source.js';
import type { Component } from '../discovery/components.js';
import { CallContexts, type CallContext } from './call-context.js';
import { findMethod, type DeliverableMethod } from './method-lookup.js';

/** A deferred call as the outbox holds it. A compensation, or a call in format 1, is its arguments alone. */
type StoredCall = Readonly<{ args: Json; context?: CallContext }>;

interface Target {
  readonly name: string;
  readonly component: Component;
  readonly method: string;
  /** Undefined for a compensation or a source. */
  readonly definition: EffectDefinition | undefined;
}

type Callable = Record<string, (...args: unknown[]) => unknown>;

/** Names each effect, compensation and source by its provider's token, and by its module if the token is not unique. */
export function findEffectTargets(components: readonly Component[], codec: ArgumentCodec): EffectTargets {
  const owners = components.filter(
    ({ holder }) => effectMethods.of(holder).size + sourceMethods.of(holder).size > 0,
  );
  const targets = owners.flatMap((component): Target[] => {
    const sameName = owners.filter(({ name }) => name === component.name);
    const inModule = sameName.filter(({ module }) => module.name === component.module.name);
    const prefix =
      sameName.length === 1
        ? ''
        : `${component.module.name}${inModule.length === 1 ? '' : inModule.indexOf(component)}/`;
    const definitions = effectMethods.of(component.holder);
    const methods = [
      ...[...definitions.values()].flatMap((definition) => methodsOf(component, definition)),
      ...sourceMethods.of(component.holder).keys(),
    ];
    return methods.map((method) => ({
      name: `${prefix}${component.name}.${method}`,
      component,
      method,
      definition: definitions.get(method),
    }));
  });
  const byName = new Map(targets.map((target) => [target.name, target]));
  const deliverable = targets.flatMap(deliverableMethodsOf);
  const contexts = new CallContexts(components, codec);

  return {
    codec,
    delivers: deliverable.length > 0,
    compensates: targets.some(({ definition }) => definition?.inline?.compensate),
    nameOf: (instance, method) => {
      const candidates = targets.filter(
        (target) => target.method === method && target.component.type === instance.constructor,
      );
      return (
        candidates.find(({ component }) => component.singleton === unwrapped(instance)) ??
        candidates.find(({ component }) => !component.singleton)
      )?.name;
    },
    withContext: (args, instance, request) =>
      ({ args, context: contexts.save(instance, request) }) as unknown as Json,
    currentVersion: async ({ target, args }, request) => {
      const { component, method } = byName.get(target) ?? {};
      const definition = component && sourceMethods.of(component.holder).get(method!);
      if (!definition) return null;
      const result = await component.call(method!, codec.decode(args) as unknown[], request);
      return versionOf(definition, await awaitResult(result));
    },
    methodFor: (call) => findMethod(deliverable, call),
    deliver: async (name, stored, { idempotencyKey, instance: liveInstance, signal }) => {
      const { component, method, definition } = byName.get(name)!;
      const storedCall = isRecord(stored) ? stored : { args: stored };
      const { args: encoded, context = { stores: {} } } = storedCall as unknown as StoredCall;
      const args = codec.decode(encoded) as unknown[];
      const instance = (liveInstance ??
        (await component.instance(contexts.standInRequest(context)))) as Callable;
      const call = async (): Promise<boolean> => {
        if (definition?.stillValid && !(await instance[definition.stillValid]!(...args))) return false;
        signal.throwIfAborted();
        const result = instance[method]!(...args);
        await awaitResult(isObservable(result) ? result.pipe(takeUntil(fromEvent(signal, 'abort'))) : result);
        return true;
      };
      return inContext({ idempotencyKey, delivering: definition }, () =>
        contexts.restore(context, instance, liveInstance !== undefined, call),
      );
    },
  };
}

/** The calls that the outbox may hold for a method: its own as an effect, and those of each effect that it undoes. */
function deliverableMethodsOf({ name, component, method, definition }: Target): DeliverableMethod[] {
  const undone = [...effectMethods.of(component.holder).values()].filter(
    ({ inline }) => inline?.compensate === method,
  );
  const compensations = undone.map(({ type }) => ({ name, type: compensationType(type) }));
  if (!definition) return compensations;
  const type = definition.hasGenericType || definition.inline ? undefined : definition.type;
  return [{ name, type }, ...compensations];
}

/** An effect's method and its `compensate`, if any. Throws for options that are wrong or do not go together. */
function methodsOf(
  { holder, name }: Component,
  { method, stillValid, inline, durable, ordered }: EffectDefinition,
): string[] {
  const place = `The effect ${name}.${method}`;
  for (const [option, value] of Object.entries({ stillValid, compensate: inline?.compensate })) {
    if (value !== undefined && typeof holder[value] !== 'function')
      throw new Error(`${place} has ${option}: '${value}'. Name a method of ${name}.`);
  }
  if (inline && typeof inline.placeholder !== 'function')
    throw new Error(`${place} is inline, so it needs placeholder: () => ({ ... }).`);
  if (inline && durable === false)
    throw new Error(`${place} is inline, so it is called before the commit. Remove durable: false.`);
  if (ordered !== undefined && typeof ordered !== 'boolean')
    throw new Error(`${place} has ordered: ${JSON.stringify(ordered)}. Use true or false.`);
  if (ordered === false && (inline || durable === false))
    throw new Error(`${place} does not go through the outbox, so it keeps its order. Remove ordered: false.`);
  return inline?.compensate ? [method, inline.compensate] : [method];
}
