import type { InjectionToken } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { additionsOf } from '../../adapters/queues/bull-additions.js';
import { prototypeChain } from '../../plan/plain-data.js';
import type { EffectDefinition, Method } from '../../scope/effect.js';
import { defineEffect, effectMethods, makeEffect, type EffectOptions } from '../decorators/effect.js';
import { componentsOf, providersOf, type Component } from '../discovery/components.js';

/** `@Effect` for the methods of a provider that another package owns. */
export interface ProviderEffect extends EffectOptions {
  readonly provider: InjectionToken;
  readonly methods: readonly string[];
}

type Holder = Record<string, unknown>;

/** Turns the listed methods into effects, and then those of job queues and Nest's client proxies. */
export function installProviderEffects(
  modules: ModulesContainer,
  listed: readonly ProviderEffect[] = [],
): void {
  for (const { provider, methods, ...options } of listed) {
    const name = typeof provider === 'function' ? provider.name : String(provider);
    const found = providersOf(modules, provider);
    if (found.length === 0)
      throw new Error(
        `PlannableModule's effects lists ${name}, which no module provides. Use the token that it is injected by.`,
      );
    for (const { holder } of found) {
      for (const method of methods) {
        if (typeof holder[method] !== 'function')
          throw new Error(
            `PlannableModule's effects lists ${name}.${method}, which is no method. Check its name.`,
          );
        install(holder, method, options);
      }
    }
  }
  for (const { holder } of componentsOf(modules, 'providers')) {
    for (const method of Object.keys(knownMethods(holder)))
      if (typeof holder[method] === 'function') install(holder, method, {});
  }
}

export function isMessageClient({ holder }: Pick<Component, 'holder'>): boolean {
  // A bundler renames one of two classes that share a name, to ClientProxy2 or module_ClientProxy.
  const ancestry = prototypeChain(holder).map(({ constructor }) =>
    String(constructor?.name).replaceAll(/^.*_|\$?\d+$/g, ''),
  );
  return ancestry.includes('ClientProxy') && typeof holder.emit === 'function';
}

/** The methods of a queue or a client that are effects without being listed. */
function knownMethods(holder: Holder): Readonly<Record<string, Partial<EffectDefinition>>> {
  return isMessageClient({ holder })
    ? { emit: { type: 'event_emitted', returns: 'observable' } }
    : additionsOf(holder);
}

function install(holder: Holder, method: string, options: EffectOptions): void {
  if (effectMethods.of(holder).has(method)) return;
  const original = holder[method] as Method;
  const defaults = knownMethods(holder)[method];
  // Every known method only serialises its arguments.
  const serializes = defaults !== undefined;
  const definition = defineEffect(holder, method, original, { type: defaults?.type, ...options });
  holder[method] = makeEffect(holder, original, {
    ...definition,
    ...defaults,
    serializes,
    hasGenericType: defaults !== undefined && options.type === undefined,
    mayHaveResult: !serializes,
    type: definition.type,
  });
}
