import type { FuncCall } from 'libpg-query';
import { entryOf } from '../../plan/multimap.js';
import { parse, type Statement } from '../syntax/statement.js';
import type { Connection } from '../wire/connection.js';
import type { Description } from './describe.js';
import { functionName, loadRoutines, type Behaviour, type Routine } from './functions.js';
import { loadTable } from './load-table.js';
import { loadStatuses, type RelationStatus } from './relations.js';
import type { Table, Trigger } from './table.js';
import { Types } from './types.js';

/** A caller can combine operations in any number of ways, each with a name of its own. */
const MOST_OPERATIONS = 10_000;

/** Schema details shared by all runs on one database. An entry is valid while its stamp, a schema version, matches. */
export class CatalogCache {
  readonly tables = new Map<number, Readonly<{ stamp: string; table: Table }>>();
  readonly builtIns = new Map<string, Routine>();
  /** The relations that each operation used last time, so that one query can check them all. */
  readonly tablesByOperation = new Map<string, ReadonlySet<string>>();
  descriptions = new WeakMap<Statement, Readonly<{ stamp: string; description: Description }>>();

  constructor(readonly serverVersion: number) {}

  clear(): void {
    this.tables.clear();
    this.descriptions = new WeakMap();
  }
}

interface Relation extends RelationStatus {
  readonly table?: Table | undefined;
  readonly view?: Statement | undefined;
}

/** What names mean under one search path and role. */
interface Namespace {
  readonly relations: Map<string, Relation | undefined>;
  readonly routines: Map<string, Routine | undefined>;
  readonly readable: Set<number>;
  readonly types: Types;
}

/** The schema as one run sees it. The `resolve` methods query the server, and the others answer from their results. */
export class Catalog {
  /** Set while a function is being followed that has a search path of its own. */
  searchPath: string | undefined;
  readonly #namespaces = new Map<string | undefined, Namespace>();
  readonly #byOid = new Map<string, Relation | undefined>();
  readonly #used = new Set<string>();
  #expected: Iterable<string>;

  constructor(
    private readonly connection: Connection,
    readonly cache: CatalogCache,
    private readonly operation: string,
  ) {
    this.#expected = cache.tablesByOperation.get(operation) ?? [];
  }

  /** Looks up what a statement names, and what its views name. Returns the statement and those views' queries. */
  async resolveStatement(statement: Statement, ...others: string[]): Promise<Statement[]> {
    const { relations, calls } = statement.references;
    const names = [...relations.map(({ name }) => name), ...others];
    await this.resolve(names);
    await this.#resolveRoutines(calls.map(functionName));
    const statements = [statement];
    for (const name of names) {
      const view = this.relation(name)?.view;
      if (view) statements.push(...(await this.resolveStatement(view)));
    }
    return statements;
  }

  /** Looks up relations by quoted name or OID, and with the first lookup those that the operation used last time. */
  async resolve(relations: readonly (string | number)[]): Promise<void> {
    const names = relations.map(String);
    for (const name of names) this.#used.add(name);
    const missing = names.filter((name) => !this.#relationsLike(name).has(name));
    if (missing.length === 0) return;

    const wanted = new Set([...missing, ...this.#expected]);
    this.#expected = [];
    if (this.cache.tablesByOperation.size > MOST_OPERATIONS) this.cache.tablesByOperation.clear();
    this.cache.tablesByOperation.set(this.operation, this.#used);
    const statuses = await loadStatuses(this.connection, wanted);
    for (const name of wanted) {
      const status = statuses.get(name);
      const relation = status && {
        ...status,
        table: status.isTable ? await this.#tableAt(status) : undefined,
        view: status.viewQuery === null ? undefined : parse(status.viewQuery),
      };
      this.#relationsLike(name).set(name, relation);
      if (relation) this.#byOid.set(String(relation.oid), relation);
    }
    await this.resolve([...wanted].flatMap((name) => this.relation(name)?.table?.root ?? []));
  }

  relation(name: string | number): Relation | undefined {
    return this.#relationsLike(String(name)).get(String(name));
  }

  table(oid: number): Table {
    return this.relation(oid)!.table!;
  }

  routine(call: FuncCall): Routine | undefined {
    return this.#names.routines.get(functionName(call));
  }

  /** The functions of these triggers. One is undefined if it has just been dropped. */
  async routinesOf(triggers: readonly Trigger[]): Promise<(Routine | undefined)[]> {
    const oids = triggers.map((trigger) => String(trigger.function));
    await this.#resolveRoutines(oids);
    return oids.map((oid) => this.#names.routines.get(oid));
  }

  /** Whether a word is in any function that the run has looked up, or in one that those may call. */
  anyRoutineMentions(word: string): boolean {
    return [...this.#namespaces.values()].some(({ routines }) =>
      [...routines.values()].some((routine) => routine?.words.has(word)),
    );
  }

  /** The app's own settings that the functions looked up so far may change. */
  settingsOfRoutines(): Set<string> {
    const routines = [...this.#namespaces.values()].flatMap((names) => [...names.routines.values()]);
    const names = routines.flatMap((routine) => routine?.sets ?? []).map(({ name }) => name.toLowerCase());
    return new Set(names.filter((name) => name.includes('.')));
  }

  /** Whether execution will be able to read a table's new rows back. */
  async isReadable({ oid }: Table): Promise<boolean> {
    const { readable } = this.#names;
    if (readable.has(oid)) return true;
    const { rows } = await this.connection.query(`SELECT has_table_privilege($1::oid, 'SELECT')`, [`${oid}`]);
    if (rows[0]![0] === 't') readable.add(oid);
    return readable.has(oid);
  }

  get types(): Types {
    return this.#names.types;
  }

  behaviourOf(call: FuncCall): Behaviour {
    return this.routine(call)?.behaviour ?? 'pure';
  }

  /** A text that changes whenever a relation or function that these statements name does. */
  stampOf(statements: readonly Statement[], ...others: string[]): string {
    const relations = statements.flatMap(({ references }) => references.relations.map(({ name }) => name));
    const calls = statements.flatMap(({ references }) => references.calls);
    const stamps = [...relations, ...others].map((name) => this.relation(name)?.stamp);
    return [...stamps, ...calls.map((call) => this.routine(call)?.stamp)].join();
  }

  /** Forgets lookups by name, which may resolve differently once the search path or the role has changed. */
  forgetNames(): void {
    this.#namespaces.clear();
  }

  get #names(): Namespace {
    return entryOf(this.#namespaces, this.searchPath, () => ({
      relations: new Map(),
      routines: new Map(),
      readable: new Set(),
      types: new Types(this.connection),
    }));
  }

  #relationsLike(nameOrOid: string): Namespace['relations'] {
    return nameOrOid.startsWith('"') ? this.#names.relations : this.#byOid;
  }

  async #tableAt({ oid, stamp }: RelationStatus): Promise<Table> {
    const cached = this.cache.tables.get(oid);
    if (cached?.stamp === stamp) return cached.table;
    const table = await loadTable(this.connection, oid);
    this.cache.tables.set(oid, { stamp, table });
    return table;
  }

  async #resolveRoutines(names: readonly string[]): Promise<void> {
    const [{ builtIns }, { routines }] = [this.cache, this.#names];
    const missing = [...new Set(names)].filter((name) => !routines.has(name));
    const unknown = missing.filter((name) => !builtIns.has(name));
    const loaded = unknown.length > 0 ? await loadRoutines(this.connection, unknown) : undefined;
    for (const name of missing) {
      const routine = builtIns.get(name) ?? loaded?.get(name);
      routines.set(name, routine);
      if (routine?.stamp === null) builtIns.set(name, routine);
    }
  }
}
