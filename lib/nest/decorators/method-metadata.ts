/** Options kept by class and method name, so that other decorators may replace the method, in any order. */
export class MethodMetadata<Value> {
  readonly #key: symbol;

  constructor(name: string) {
    this.#key = Symbol.for(`nestjs-plannable.${name}`);
  }

  set(prototype: object, method: string, value: Value): void {
    Reflect.defineMetadata(this.#key, new Map([...this.of(prototype), [method, value]]), prototype);
  }

  /** Inherited methods are included. */
  of(prototype: object): ReadonlyMap<string, Value> {
    return (Reflect.getMetadata(this.#key, prototype) as ReadonlyMap<string, Value> | undefined) ?? new Map();
  }
}
