import type { Debugger, Runtime, Session } from 'node:inspector';
import { runInThisContext } from 'node:vm';

/** The variables that a function can see at one level. V8 describes it as `Module`, `Block` or `Closure (name)`. */
export interface VariableScope {
  readonly description: string;
  readonly object: Readonly<Record<string, unknown>>;
}

export interface FunctionInternals {
  /** Empty for a built-in or a bound function. */
  readonly url: string;
  /** Innermost first, with the values that the variables have now. */
  readonly scopes: readonly VariableScope[];
  /** The target, `this` and arguments of a bound function. */
  readonly bound: readonly unknown[];
}

type Property = Readonly<{ name: string; value?: Runtime.RemoteObject }>;
type Properties = Readonly<{ internalProperties?: Property[]; privateProperties?: Property[] }>;

const GROUP = 'nestjs-plannable';
const BRIDGE = 'nestjs-plannable.inspector';
const BOUND = ['[[TargetFunction]]', '[[BoundThis]]', '[[BoundArgs]]'];

/** Script ids are unique in a process, and listing the scripts is slow. */
const urls = new Map<string, string>();

/** Reads what the language hides, through a session with this process's own V8. It opens no port. */
export class Inspector {
  readonly #session: Session = new (process.getBuiltinModule('node:inspector').Session)();
  /** The protocol names objects by id. This one object is known by both, and carries the others across. */
  readonly #bridge: { value?: unknown } = {};
  readonly #bridgeId: string;

  constructor() {
    this.#session.connect();
    // The session evaluates in Node's main context, which under jest is not the one that this code runs in.
    const main = runInThisContext('globalThis') as Record<symbol, unknown>;
    main[Symbol.for(BRIDGE)] = this.#bridge;
    const expression = `globalThis[Symbol.for('${BRIDGE}')]`;
    this.#bridgeId = this.#post<Runtime.EvaluateReturnType>('Runtime.evaluate', {
      expression,
    }).result.objectId!;
    delete main[Symbol.for(BRIDGE)];
  }

  internalsOf(target: object): FunctionInternals {
    return this.#withProperties(target, ({ internalProperties = [] }) => {
      const named = (...names: string[]): Property[] =>
        internalProperties.filter(({ name }) => names.includes(name));
      const location = named('[[FunctionLocation]]')[0]?.value?.value as Debugger.Location | undefined;
      if (!location) return { url: '', scopes: [], bound: this.#valuesOf(named(...BOUND)) };
      const [scopes = []] = this.#valuesOf(named('[[Scopes]]')) as VariableScope[][];
      return {
        url: this.#urlOf(location.scriptId),
        scopes: Array.from(scopes).filter(({ description }) => description !== 'Global'),
        bound: [],
      };
    });
  }

  privateFieldsOf(target: object): [name: string, value: unknown][] {
    return this.#withProperties(target, ({ privateProperties = [] }) => {
      const fields = privateProperties.filter(({ value }) => value);
      return this.#valuesOf(fields).map((value, at) => [fields[at]!.name, value]);
    });
  }

  close(): void {
    this.#session.disconnect();
  }

  #withProperties<T>(target: object, read: (properties: Properties) => T): T {
    this.#bridge.value = target;
    try {
      const { objectId } = this.#callOnBridge('function () { return this.value; }', []);
      return read(this.#post<Properties>('Runtime.getProperties', { objectId, ownProperties: true }));
    } finally {
      this.#bridge.value = undefined;
      this.#post('Runtime.releaseObjectGroup', { objectGroup: GROUP });
    }
  }

  #valuesOf(properties: readonly Property[]): unknown[] {
    if (properties.length === 0) return [];
    const args = properties.map(({ value: remote }) => {
      const { objectId, unserializableValue, value } = remote!;
      return { objectId, unserializableValue, value: objectId ? undefined : (value as unknown) };
    });
    this.#callOnBridge('function (...values) { this.value = values; }', args);
    return this.#bridge.value as unknown[];
  }

  #callOnBridge(functionDeclaration: string, args: Runtime.CallArgument[]): Runtime.RemoteObject {
    const call = { objectId: this.#bridgeId, functionDeclaration, arguments: args, objectGroup: GROUP };
    return this.#post<Runtime.CallFunctionOnReturnType>('Runtime.callFunctionOn', call).result;
  }

  /** Only the debugger knows a script's URL. It announces every script when it is switched on. */
  #urlOf(scriptId: string): string {
    if (!urls.has(scriptId)) {
      urls.set(scriptId, '');
      this.#session.on('Debugger.scriptParsed', ({ params }) => urls.set(params.scriptId, params.url));
      this.#post('Debugger.enable', {});
      this.#post('Debugger.disable', {});
      this.#session.removeAllListeners('Debugger.scriptParsed');
    }
    return urls.get(scriptId)!;
  }

  /** A session with its own thread answers before `post` returns. */
  #post<Result>(method: string, params: object): Result {
    let answer!: Readonly<{ error: Error | null; result: unknown }>;
    this.#session.post(method, params, (error, result) => (answer = { error, result }));
    if (answer.error) throw answer.error;
    return answer.result as Result;
  }
}
