import { entryOf } from '../../plan/multimap.js';
import type { Connection } from '../wire/connection.js';
import type { Field } from '../wire/pipeline.js';
import type { Column } from './table.js';

/** The type of a column or of a variable. */
export type SqlType = Pick<Column, 'type' | 'baseType' | 'length' | 'array' | 'collation'>;

export type TypedField = SqlType & Readonly<{ name: string }>;

interface TypeFacts {
  readonly name: string;
  readonly isComposite: boolean;
}

const FIRST_USER_OID = 16_384;
const LIMITED: Readonly<Record<number, string>> = {
  1042: 'bpchar',
  1043: 'varchar',
  1560: 'bit',
  1562: 'varbit',
};

/** SQL for a type's name, in a form that holds under any search path. */
export function typeName(oid: string): string {
  return `(SELECT CASE WHEN y.oid < ${FIRST_USER_OID} THEN format_type(y.oid, -1)
    ELSE format('%s.%I', y.typnamespace::regnamespace, y.typname) END FROM pg_type y WHERE y.oid = ${oid})`;
}

const FACTS = `SELECT ${typeName('$1')}, typtype = 'c' FROM pg_type WHERE oid = $1`;
const HAS_CAST = `SELECT FROM pg_cast WHERE castsource = $1::regtype AND casttarget = $2::regtype AND castcontext <> 'e'`;

export function plainType(name: string): SqlType {
  return { type: name, baseType: name, length: null, array: false, collation: null };
}

/** What one run has asked the server about types. */
export class Types {
  readonly #facts = new Map<number, Promise<TypeFacts>>();
  readonly #descriptions = new Map<string, Promise<readonly Field[]>>();
  readonly #casts = new Map<string, Promise<boolean>>();

  constructor(private readonly connection: Connection) {}

  /** The types of a result's columns. */
  of(fields: readonly Field[]): Promise<TypedField[]> {
    return Promise.all(
      fields.map(async ({ name, dataTypeID }) => ({
        name,
        ...plainType((await this.#factsOf(dataTypeID)).name),
      })),
    );
  }

  /** A type as it is written in a declaration. A composite one has `fields`. */
  async named(type: string): Promise<SqlType & Readonly<{ fields?: readonly TypedField[] }>> {
    const [field] = await this.#describe(`SELECT NULL::${type}`);
    const { name, isComposite } = await this.#factsOf(field!.dataTypeID);
    if (!isComposite) return { ...(await this.#withModifier(field!)), type };
    const fields = await this.#describe(`SELECT (NULL::${name}).*`);
    return { ...plainType(name), fields: await Promise.all(fields.map((part) => this.#withModifier(part))) };
  }

  /** The fields of a table's rows, or of any other composite type. */
  async fieldsOf(type: string): Promise<readonly TypedField[] | undefined> {
    return (await this.named(type)).fields;
  }

  /** Whether assignment converts with a cast. Otherwise PL/pgSQL goes through the value's text. */
  hasCast(from: string, to: string): Promise<boolean> {
    const ask = async (): Promise<boolean> =>
      (await this.connection.query(HAS_CAST, [from, to])).rowCount === 1;
    return this.#remembered(this.#casts, `${from}\n${to}`, ask);
  }

  async #withModifier({ name, dataTypeID, dataTypeModifier: modifier }: Field): Promise<TypedField> {
    const base = plainType((await this.#factsOf(dataTypeID)).name);
    if (modifier < 0) return { name, ...base };
    const { rows } = await this.connection.query('SELECT format_type($1, $2)', [
      `${dataTypeID}`,
      `${modifier}`,
    ]);
    const limited = LIMITED[dataTypeID];
    return { name, ...base, type: rows[0]![0]!, length: limited ? { type: limited, modifier } : null };
  }

  #factsOf(oid: number): Promise<TypeFacts> {
    return this.#remembered(this.#facts, oid, async () => {
      const [name, isComposite] = (await this.connection.query(FACTS, [String(oid)])).rows[0]!;
      return { name: name!, isComposite: isComposite === 't' };
    });
  }

  #describe(text: string): Promise<readonly Field[]> {
    const ask = async (): Promise<readonly Field[]> =>
      (await this.connection.query({ text, describeOnly: true })).fields;
    return this.#remembered(this.#descriptions, text, ask);
  }

  /** A failure is not kept, since it may be that of another statement in the same round trip. */
  #remembered<Key, Value>(
    known: Map<Key, Promise<Value>>,
    key: Key,
    ask: () => Promise<Value>,
  ): Promise<Value> {
    return entryOf(known, key, () =>
      ask().catch((error: unknown) => {
        known.delete(key);
        throw error;
      }),
    );
  }
}
