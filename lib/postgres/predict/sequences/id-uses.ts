import type { FuncCall, Node } from 'libpg-query';
import { entryOf } from '../../../plan/multimap.js';
import type { SqlType } from '../../catalog/types.js';
import { collect, columnNames, constantOf, namesOf, unwrap } from '../../syntax/tree.js';
import type { Parameter } from '../../wire/pipeline.js';
import type { ProvisionalIds } from './provisional.js';

/** The operators and functions that pass a value on whole, or whose result is the same for any new id. */
const HARMLESS =
  /^(\|\||=|<>|->>?|nextval|count|m(in|ax)|unnest|concat(_ws)?|(row_)?to_jsonb?|jsonb?_build_\w+|\w+_agg|pg_notify)$/;

/** A condition gives no value to the result. */
const CONDITIONS = new Set(['whereClause', 'quals', 'sortClause']);

/** A text of this length has room for a provisional id and whatever is put around it. */
const ROOMY_LENGTH = 64;

/** A length modifier counts the value's header too. */
const HEADER_BYTES = 4;

/** What the calculations in a syntax tree are made on. */
interface Operands {
  readonly columns: readonly string[];
  readonly constants: readonly Node[];
  readonly drawsId: boolean;
}

const operandsByTree = new WeakMap<object, Operands>();

/**
 * Whether a tree may compute something from a provisional id, as `lpad(id::text, 6, '0')` does, and not just copy it.
 * `holdsId` tells of columns other than those that the run has stored ids in.
 */
export function computesFromIds(
  provisional: ProvisionalIds,
  tree: object | undefined,
  values: readonly Parameter[],
  holdsId: (column: string) => boolean = () => false,
): boolean {
  if (!tree) return false;
  const { columns, constants, drawsId } = entryOf(operandsByTree, tree, () => operandsIn(tree));
  // A function's variables are columns of the library's own when it is followed for many calls at once.
  const isVariable = (name: string): boolean =>
    name.startsWith('#') && values.some((value) => provisional.areIn(value));
  return (
    drawsId ||
    columns.some((name) => provisional.columns.has(name) || holdsId(name) || isVariable(name)) ||
    constants.some((node) => provisional.areIn(constantOf(node, values)))
  );
}

function operandsIn(tree: object): Operands {
  const isHarmless = (name: Node[] | undefined): boolean => HARMLESS.test(namesOf(name).at(-1)!);
  const calculations = [
    ...collect(tree, 'A_Expr', CONDITIONS).filter(({ name }) => !isHarmless(name)),
    ...collect(tree, 'FuncCall', CONDITIONS).filter(({ funcname }) => !isHarmless(funcname)),
    ...collect(tree, 'TypeCast', CONDITIONS).filter(
      ({ typeName }) => typeName!.typmods ?? /^(int2|float4)$/.test(namesOf(typeName!.names).at(-1)!),
    ),
  ];
  const columns = [...columnNames(calculations)];
  return {
    columns,
    constants: [
      ...collect(calculations, 'ParamRef').map((ParamRef) => ({ ParamRef })),
      ...collect(calculations, 'A_Const').map((A_Const) => ({ A_Const })),
    ],
    // A column may be that of a subquery which draws the id.
    drawsId: collect(columns.length > 0 ? tree : calculations, 'FuncCall').some(isNextval),
  };
}

export function isNextval({ funcname }: FuncCall): boolean {
  return namesOf(funcname).at(-1) === 'nextval';
}

/** The name of the sequence in a call to `nextval`, or null if it is computed. */
export function sequenceIn({ args }: FuncCall, values: readonly Parameter[]): string | null {
  let [name] = args!;
  while (unwrap(name, 'TypeCast')) name = unwrap(name, 'TypeCast')!.arg;
  return constantOf(name, values) ?? null;
}

/** Whether a type may refuse a provisional id where it would take the real one. */
export function isNarrow({ type, baseType, length }: SqlType): boolean {
  if (length && type.startsWith(baseType)) return length.modifier - HEADER_BYTES < ROOMY_LENGTH;
  return baseType.startsWith('smallint') || (type !== baseType && !baseType.startsWith('time'));
}

/** Whether a type is sure to take this value. What a domain takes only the server knows. */
export function hasRoomFor(type: SqlType, cell: string): boolean {
  if (type.type === 'smallint') return Number(cell) < 2 ** 15;
  if (type.length && type.type.startsWith(type.baseType))
    return cell.length <= type.length.modifier - HEADER_BYTES;
  return !isNarrow(type);
}
