import type { DataSource } from 'typeorm';
import type { Class } from '../../scope/arguments/class-registry.js';
import { effectMethods } from '../decorators/effect.js';
import { sourceMethods } from '../decorators/source.js';
import type { Component } from '../discovery/components.js';

/** The classes that the app's own metadata names: its entities, their columns' types, and its effects' parameters. */
export function knownClasses(components: readonly Component[], { entityMetadatas }: DataSource): Class[] {
  const entities = entityMetadatas.flatMap(({ target, allEmbeddeds, columns }): unknown[] => [
    target,
    ...allEmbeddeds.map(({ type }) => type),
    ...columns.map(({ target: owner, propertyName }) =>
      typeof owner === 'function'
        ? (Reflect.getMetadata('design:type', owner.prototype as object, propertyName) as unknown)
        : undefined,
    ),
  ]);
  const parameters = components.flatMap(({ holder }) =>
    [...effectMethods.of(holder).keys(), ...sourceMethods.of(holder).keys()].flatMap(
      (method) => (Reflect.getMetadata('design:paramtypes', holder, method) ?? []) as unknown[],
    ),
  );
  return [...entities, ...parameters].filter((type) => typeof type === 'function') as Class[];
}

/** The records that carry a message's headers and options, which the client's serializer tells by their class. */
export async function messageRecordClasses(): Promise<Class[]> {
  try {
    const { MqttRecord, NatsRecord, RmqRecord } = await import('@nestjs/microservices');
    return [MqttRecord, NatsRecord, RmqRecord];
  } catch (cause) {
    throw new Error('This app has a ClientProxy, and nestjs-plannable cannot load @nestjs/microservices.', {
      cause,
    });
  }
}
