import type { InjectionToken } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { isRecord } from '../../plan/json.js';
import type { EffectDefinition, Method } from '../../scope/effect.js';
import { defineEffect, effectMethods, makeEffect, type EffectOptions } from '../decorators/effect.js';
import { componentsOf, providersOf, type Component } from '../discovery/components.js';

/** `@Effect` for the methods of a provider that another package owns. */
export interface ProviderEffect extends EffectOptions {
  readonly provider: InjectionToken;
  readonly methods: readonly string[];
}

type Holder = Record<string, unknown>;

/** What is known about the queues and clients that are effects without being listed. They are found by class name. */
const KNOWN: readonly Readonly<{
  className: string;
  method: string;
  traits: (provider: Holder) => Partial<EffectDefinition>;
}>[] = [
  {
    className: 'Queue',
    method: 'add',
    traits: ({ name }) => ({
      type: `job_queued:${String(name)}`,
      withKey: ([job, data, options], key) => [job, data, withJobId(options, key)],
    }),
  },
  {
    className: 'Queue',
    method: 'addBulk',
    traits: ({ name }) => ({
      type: `jobs_queued:${String(name)}`,
      withKey: ([jobs], key) => [
        (jobs as Holder[]).map((job, at) => ({ ...job, opts: withJobId(job.opts, `${key}-${at}`) })),
      ],
    }),
  },
  {
    className: 'FlowProducer',
    method: 'add',
    traits: () => ({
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
    traits: () => ({ type: 'event_emitted', returns: 'observable' }),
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
    for (const { method } of KNOWN.filter((known) => applies(known, holder))) install(holder, method, {});
  }
}

export function isMessageClient({ holder }: Component): boolean {
  return KNOWN.some((known) => known.className === 'ClientProxy' && applies(known, holder));
}

function install(holder: Holder, method: string, options: EffectOptions): void {
  if (effectMethods.of(holder).has(method)) return;
  const original = holder[method] as Method;
  const traits = KNOWN.find((known) => known.method === method && applies(known, holder))?.traits(holder);
  // Every known method only serialises its arguments.
  const serializes = traits !== undefined;
  const definition = defineEffect(holder, method, original, { type: traits?.type, ...options });
  holder[method] = makeEffect(holder, original, {
    ...definition,
    ...traits,
    serializes,
    mayHaveResult: !serializes,
    type: definition.type,
  });
}

function applies({ className, method }: (typeof KNOWN)[number], holder: Holder): boolean {
  const ancestry: string[] = [];
  for (
    let link = Object.getPrototypeOf(holder) as object | null;
    link;
    link = Object.getPrototypeOf(link) as object | null
  ) {
    // A bundler renames one of two classes that share a name, to Queue2 or module_Queue.
    ancestry.push(String(link.constructor?.name).replaceAll(/^.*_|\$?\d+$/g, ''));
  }
  // An app may have a class of its own called Queue.
  const isOurs = className !== 'Queue' || ancestry.includes('QueueBase');
  return isOurs && ancestry.includes(className) && typeof holder[method] === 'function';
}

/** A queue ignores a job whose id it already has, which makes a repeated delivery harmless. */
function withJobId(options: unknown, jobId: string): object {
  const given = isRecord(options) ? options : {};
  return given.repeat ? given : { ...given, jobId: given.jobId ?? jobId };
}
