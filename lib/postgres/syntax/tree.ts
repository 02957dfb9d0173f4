import type { Node } from 'libpg-query';

type Keys<T> = T extends unknown ? keyof T : never;

export type NodeType = Keys<Node>;

type NodeOf<T extends NodeType> = Extract<Node, Record<T, unknown>>[T];

/** The content of a node, if it is of that type. */
export function unwrap<T extends NodeType>(node: Node | undefined, type: T): NodeOf<T> | undefined {
  return (node as Partial<Record<T, NodeOf<T>>> | undefined)?.[type];
}

export function unwrapAll<T extends NodeType>(nodes: readonly Node[] | undefined, type: T): NodeOf<T>[] {
  return (nodes ?? []).flatMap((node) => unwrap(node, type) ?? []);
}

/** Every node of one type in a tree, except under the properties in `skip`. */
export function collect<T extends NodeType>(tree: unknown, type: T, skip?: ReadonlySet<string>): NodeOf<T>[] {
  const found: NodeOf<T>[] = [];
  const visit = (value: unknown): void => {
    if (typeof value !== 'object' || value === null) return;
    for (const key in value) {
      const child = (value as Record<string, unknown>)[key];
      if (key === type) found.push(child as NodeOf<T>);
      if (!skip?.has(key)) visit(child);
    }
  };
  visit(tree);
  return found;
}

/** The parts of a dotted name, with `*` for a star. */
export function namesOf(nodes: readonly Node[] | undefined): string[] {
  return (nodes ?? []).map((node) => unwrap(node, 'String')?.sval ?? '*');
}

/** The names of the columns that a tree mentions. */
export function columnNames(tree: unknown): Set<string> {
  return new Set(collect(tree, 'ColumnRef').map(({ fields }) => namesOf(fields).at(-1)!));
}

/** The text of a literal or a parameter. Undefined for anything that needs evaluating. */
export function constantOf(node: Node | undefined, values: readonly unknown[]): string | undefined {
  const parameter = unwrap(node, 'ParamRef');
  if (parameter) {
    const value = values[parameter.number! - 1];
    return typeof value === 'string' ? value : undefined;
  }
  const cast = unwrap(node, 'TypeCast');
  if (cast) {
    const exact = /^(int[248]|uuid|text|varchar|bool)$/.test(namesOf(cast.typeName?.names).at(-1)!);
    return exact && !cast.typeName?.typmods ? constantOf(cast.arg, values) : undefined;
  }
  const { sval, ival, fval, boolval } = unwrap(node, 'A_Const') ?? {};
  if (sval) return sval.sval ?? '';
  if (ival) return String(ival.ival ?? 0);
  return boolval ? String(boolval.boolval ?? false) : fval?.fval;
}
