import { forEachInSteps, type Steps } from '../../../plan/pacing.js';
import type { Cell, Row } from '../../../plan/table.js';
import type { Catalog } from '../../catalog/catalog.js';
import type { Table } from '../../catalog/table.js';
import { plainType, type SqlType, type TypedField } from '../../catalog/types.js';
import { databaseError } from '../../wire/errors.js';
import { rowLiteral } from '../../wire/sql.js';
import type { Prediction } from '../prediction.js';

// A function may be followed for many calls at once, as a row trigger is for a bulk write. Each call is a lane, and a
// variable has a value in each lane.

/** The calls that have reached a step, by number. */
export type Lanes = readonly number[];

/** A value for each of some lanes, in their order. */
export interface Values {
  readonly fields: readonly TypedField[];
  readonly rows: readonly (Row | null)[];
  /** The fields that only execution decides. */
  readonly unknown: readonly number[];
}

/** A scalar is held as a row of one field. A `record` takes on the fields of whatever it is given. */
export class Variable {
  readonly rows: (Row | null | undefined)[] = [];
  readonly unknown: (readonly number[] | undefined)[] = [];
  /** Its name, if it is declared `NOT NULL`. */
  notNullAs?: string;

  constructor(
    readonly kind: 'scalar' | 'row' | 'record',
    public fields: readonly TypedField[],
    /** The name of its composite type, if it has one. */
    public rowType?: string,
    /** Its value in the lanes that have not set it. */
    private readonly initial: Row | null = null,
  ) {}

  static scalar(type: SqlType | string, initial: Cell = null): Variable {
    const field = { ...(typeof type === 'string' ? plainType(type) : type), name: '' };
    return new Variable('scalar', [field], undefined, [initial]);
  }

  /** A variable of a type as it is written in SQL. */
  static async ofType({ types }: Catalog, written: string): Promise<Variable> {
    if (/^record$/i.test(written)) return new Variable('record', []);
    const { fields, ...type } = await types.named(written);
    return fields ? new Variable('row', fields, type.baseType) : Variable.scalar(type);
  }

  /** A new variable of the same type. */
  blank(): Variable {
    return new Variable(this.kind, this.fields, this.rowType);
  }

  row(lane: number): Row | null {
    const row = this.rows[lane];
    return row === undefined ? this.initial : row;
  }

  cell(lane: number, field = 0): Cell {
    return this.row(lane)?.[field] ?? null;
  }

  /** Its whole value, as PostgreSQL would write it. */
  text(lane: number): Cell {
    const row = this.row(lane);
    return this.kind === 'scalar' ? this.cell(lane) : row && rowLiteral(row);
  }

  set(lane: number, row: Row | null, unknown?: readonly number[]): void {
    if (this.notNullAs && (this.kind === 'scalar' ? (row?.[0] ?? null) : row) === null) {
      const message = `null value cannot be assigned to variable "${this.notNullAs}" declared NOT NULL`;
      throw databaseError('22004', message);
    }
    this.rows[lane] = row;
    this.unknown[lane] = unknown;
  }

  /** Sets one field in each of these lanes, to the cell in the same place. */
  *setField(lanes: Lanes, field: number, cellAt: (place: number) => Cell, isUnknown: boolean): Steps {
    // Lanes that had the same unknown fields go on sharing one list of them.
    const lists = new Map<readonly number[], readonly number[]>();
    const updated = (before: readonly number[]): readonly number[] => [
      ...before.filter((at) => at !== field),
      ...(isUnknown ? [field] : []),
    ];
    yield* forEachInSteps(lanes, (lane, place) => {
      const [row, before] = [
        this.row(lane)?.slice() ?? this.fields.map((): Cell => null),
        this.unknown[lane] ?? NONE,
      ];
      row[field] = cellAt(place);
      if (!lists.has(before)) lists.set(before, updated(before));
      this.set(lane, row, lists.get(before));
    });
  }
}

const NONE: readonly number[] = [];

/** A variable, or one field of it. */
export type Place = Readonly<{ variable: Variable; field?: number | undefined }>;

/** The variables of a block, and through `outer` those of the blocks around it. */
export class Scope {
  readonly variables = new Map<string, Variable>();

  constructor(
    private readonly label?: string,
    private readonly outer?: Scope,
  ) {}

  /** What `total`, `new.slug` or `block.total` means here. */
  find(names: readonly string[]): Place | undefined {
    const isLabelled = names.length > 1 && names[0] === this.label;
    return (
      this.#own(names) ?? (isLabelled ? this.#own(names.slice(1)) : undefined) ?? this.outer?.find(names)
    );
  }

  #own([name, member, ...rest]: readonly string[]): Place | undefined {
    const variable = this.variables.get(name!);
    if (!variable || member === undefined) return variable && { variable };
    if (variable.kind === 'scalar' || rest.length > 0) return undefined;
    const field = variable.fields.findIndex((candidate) => candidate.name === member);
    return member === '*' ? { variable } : field < 0 ? undefined : { variable, field };
  }
}

/** A relation that a trigger's function can read by name: the rows before or after its statement. */
export type TransitionTable = Readonly<{ table: Table; rows: readonly Row[] }>;

/** What the names in a function's SQL mean at one of its steps. */
export interface Environment {
  readonly prediction: Prediction;
  readonly scope: Scope;
  readonly prefersColumns: boolean;
  readonly transitionTables: ReadonlyMap<string, TransitionTable>;
}
