import type { InjectionToken } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { isRecord } from '../../plan/json.js';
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

/** The methods of queues and clients that are effects without being listed. Their providers are found by class name. */
const KNOWN_METHODS: readonly Readonly<{
  className: string;
  method: string;
  defaults: (provider: Holder) => Partial<EffectDefinition>;
}>[] = [
  {
    className: 'Queue',
    method: 'add',
    defaults: ({ name }) => ({
      type: `job_queued:${String(name)}`,
      withKey: ([job, data, options], key) => [job, data, withJobId(options, key)],
    }),
  },
  {
    className: 'Queue',
    method: 'addBulk',
    defaults: ({ name }) => ({
      type: `jobs_queued:${String(name)}`,
      withKey: ([jobs], key) => [
        (jobs as Holder[]).map((job, at) => ({ ...job, opts: withJobId(job.opts, `${key}-${at}`) })),
      ],
    }),
  },
  {
    className: 'FlowProducer',
    method: 'add',
    defaults: () => ({
      type: 'flow_queued',
      withKey: ([flow, ...rest], key) => [
        { ...(flow as Holder), opts: withJobId((flow as Holder).opts, key) },
        ...rest,
      ],
    }),
  },
  {
    className: 'ClientProxy',
    method: 'emit',
    defaults: () => ({ type: 'event_emitted', returns: 'observable' }),
  },
];

/** Turns the listed methods into effects, and then those of BullMQ's queues and Nest's client proxies. */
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
    for (const { method } of KNOWN_METHODS.filter((known) => applies(known, holder)))
      install(holder, method, {});
  }
}

export function isMessageClient({ holder }: Component): boolean {
  return KNOWN_METHODS.some((known) => known.className === 'ClientProxy' && applies(known, holder));
}

function install(holder: Holder, method: string, options: EffectOptions): void {
  if (effectMethods.of(holder).has(method)) return;
  const original = holder[method] as Method;
  const known = KNOWN_METHODS.find((candidate) => candidate.method === method && applies(candidate, holder));
  const defaults = known?.defaults(holder);
  // Every known method only serialises its arguments.
  const serializes = defaults !== undefined;
  const definition = defineEffect(holder, method, original, { type: defaults?.type, ...options });
  holder[method] = makeEffect(holder, original, {
    ...definition,
    ...defaults,
    serializes,
    mayHaveResult: !serializes,
    type: definition.type,
  });
}

function applies({ className, method }: (typeof KNOWN_METHODS)[number], holder: Holder): boolean {
  // A bundler renames one of two classes that share a name, to Queue2 or module_Queue.
  const ancestry = prototypeChain(holder).map(({ constructor }) =>
    String(constructor?.name).replaceAll(/^.*_|\$?\d+$/g, ''),
  );
  // An app may have a class of its own called Queue. BullMQ's extends QueueBase.
  const isFromPackage = className !== 'Queue' || ancestry.includes('QueueBase');
  return isFromPackage && ancestry.includes(className) && typeof holder[method] === 'function';
}

/** A queue ignores a job whose id it already has, which makes a repeated delivery harmless. */
function withJobId(options: unknown, jobId: string): object {
  const given = isRecord(options) ? options : {};
  return given.repeat ? given : { ...given, jobId: given.jobId ?? jobId };
}
