import type { EffectTargets } from '../outbox/courier.js';
import type { Component } from './components.js';
import { effectMethods } from './effect.js';

interface Target {
  readonly name: string;
  readonly component: Component;
  readonly method: string;
}

/** Names each `@Effect` method by its provider's token, and by its module too if that token is not unique. */
export function findEffectTargets(components: readonly Component[]): EffectTargets {
  const owners = components.filter(({ type }) => effectMethods.of(type!.prototype as object).size > 0);
  const targets = owners.flatMap((component): Target[] => {
    const namesakes = owners.filter(({ name }) => name === component.name);
    const inModule = namesakes.filter(({ module }) => module.name === component.module.name);
    const prefix =
      namesakes.length === 1
        ? ''
        : `${component.module.name}${inModule.length === 1 ? '' : inModule.indexOf(component)}/`;
    const methods = [...effectMethods.of(component.type!.prototype as object).keys()];
    return methods.map((method) => ({ name: `${prefix}${component.name}.${method}`, component, method }));
  });
  const byName = new Map(targets.map((target) => [target.name, target]));

  return {
    names: [...byName.keys()],
    nameOf: (instance, method) => {
      const candidates = targets.filter(
        (target) => target.method === method && target.component.type === instance.constructor,
      );
      return (
        candidates.find(({ component }) => component.singleton === instance) ??
        candidates.find(({ component }) => !component.singleton)
      )?.name;
    },
    call: (name, args) => {
      const { component, method } = byName.get(name) ?? {};
      return component
        ? component.call(method!, args)
        : Promise.reject(new Error(`This app has no @Effect method ${name}.`));
    },
  };
}
