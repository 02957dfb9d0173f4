import type { EffectCall } from '../../plan/capture.js';

/** A method that the outbox can call. */
export interface DeliverableMethod {
  /** `Provider.method`, as the outbox stores it. */
  readonly name: string;
  /** The type of its calls. Undefined if that does not tell them from another provider's. */
  readonly type: string | undefined;
}

/**
 * Finds the method for a stored call, whose provider or method may have been renamed since. The type comes first,
 * because another method may have taken the old name. Among several of that type, the one that has kept the most of
 * the name is taken. If that leaves a choice, none is: the arguments might go to the wrong method.
 */
export function findMethod(
  methods: readonly DeliverableMethod[],
  { type, target }: Pick<EffectCall, 'type' | 'target'>,
): string | undefined {
  const ofType = new Set(methods.filter((method) => method.type === type).map(({ name }) => name));
  if (ofType.has(target)) return target;
  if (ofType.size === 1) return [...ofType][0];
  if (ofType.size === 0) return methods.find(({ name }) => name === target)?.name;
  const [provider, method] = partsOf(target);
  const alike = [...ofType].filter((name) => partsOf(name)[0] === provider || partsOf(name)[1] === method);
  return alike.length === 1 ? alike[0] : undefined;
}

function partsOf(name: string): readonly [provider: string, method: string] {
  const dot = name.lastIndexOf('.');
  return [name.slice(0, dot), name.slice(dot + 1)];
}
