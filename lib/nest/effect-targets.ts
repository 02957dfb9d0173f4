import { inContext } from '../capture/context.js';
import { settled, type EffectDefinition } from '../capture/effect.js';
import { versionOf } from '../capture/source.js';
import type { EffectTargets } from '../outbox/courier.js';
import type { Component } from './components.js';
import { effectMethods } from './effect.js';
import { sourceMethods } from './source.js';

interface Target {
  readonly name: string;
  readonly component: Component;
  readonly method: string;
  /** Undefined for a compensation or a source. */
  readonly definition: EffectDefinition | undefined;
}

type Callable = Record<string, (...args: unknown[]) => unknown>;

/** Names each effect, compensation and source by its provider's token, and by its module too if that token is not unique. */
export function findEffectTargets(components: readonly Component[]): EffectTargets {
  const owners = components.filter(
    ({ holder }) => effectMethods.of(holder).size + sourceMethods.of(holder).size > 0,
  );
  const targets = owners.flatMap((component): Target[] => {
    const namesakes = owners.filter(({ name }) => name === component.name);
    const inModule = namesakes.filter(({ module }) => module.name === component.module.name);
    const prefix =
      namesakes.length === 1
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

  return {
    names: [...byName.keys()],
    compensates: targets.some(({ definition }) => definition?.inline?.compensate),
    nameOf: (instance, method) => {
      const candidates = targets.filter(
        (target) => target.method === method && target.component.type === instance.constructor,
      );
      return (
        candidates.find(({ component }) => component.singleton === instance) ??
        candidates.find(({ component }) => !component.singleton)
      )?.name;
    },
    currentVersion: async (name, args) => {
      const { component, method } = byName.get(name) ?? {};
      const definition = component && sourceMethods.of(component.holder).get(method!);
      return definition ? versionOf(definition, await settled(await component.call(method!, args))) : null;
    },
    deliver: async (name, args, idempotencyKey, live) => {
      const target = byName.get(name);
      if (!target) throw new Error(`This app has no @Effect method ${name}.`);
      const { component, method, definition } = target;
      const instance = (live ?? (await component.instance())) as Callable;
      return inContext({ idempotencyKey, delivering: definition }, async () => {
        if (definition?.stillValid && !(await instance[definition.stillValid]!(...args))) return false;
        await settled(instance[method]!(...args));
        return true;
      });
    },
  };
}

function methodsOf({ holder, name }: Component, { method, stillValid, inline }: EffectDefinition): string[] {
  const place = `The effect ${name}.${method}`;
  for (const [option, value] of Object.entries({ stillValid, compensate: inline?.compensate })) {
    if (value !== undefined && typeof holder[value] !== 'function')
      throw new Error(`${place} has ${option}: '${value}'. Name a method of ${name}.`);
  }
  if (inline && typeof inline.placeholder !== 'function')
    throw new Error(`${place} is inline, so it needs placeholder: () => ({ ... }).`);
  return inline?.compensate ? [method, inline.compensate] : [method];
}
