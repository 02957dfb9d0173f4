import { inspect } from 'node:util';

/** How the app's code gets to a value. */
export interface Place {
  /** An expression, such as `rates` or `TaxService.#rates`. */
  readonly path: string;
  /** Where the variable that the path starts with is declared. Undefined if it starts with a provider. */
  readonly declaration?: string | undefined;
  /** The provider or controller from which it was found. */
  readonly root: string;
}

export function memberOf({ path, declaration, root }: Place, key: unknown): Place {
  const isName = typeof key === 'string' && /^#?[a-z_$][\w$]*$/i.test(key);
  return {
    path: isName ? `${path}.${key}` : `${path}[${typeof key === 'object' ? '…' : briefly(key)}]`,
    declaration,
    root,
  };
}

export function describePlace({ path, declaration, root }: Place): string {
  return declaration ? `${path} (${declaration}, used by ${root})` : path;
}

export function briefly(value: unknown): string {
  if (typeof value === 'number') return String(value);
  const text = inspect(value, { depth: 1, breakLength: Infinity, compact: true, customInspect: false });
  return text.length > 120 ? `${text.slice(0, 120)}…` : text;
}
