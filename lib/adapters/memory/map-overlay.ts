/**
 * A private view of a large map, which copies a value only when it is asked for. It extends `Map` for `instanceof`
 * alone, and keeps nothing there.
 */
export class MapOverlay<Key, Value> extends Map<Key, Value> {
  readonly #written = new Map<Key, Value>();
  readonly #deleted = new Set<Key>();
  readonly #copy: (value: Value) => Value;
  #source: ReadonlyMap<Key, Value>;

  /** `copy` must give the same copy each time that it is asked for one object. */
  constructor(source: ReadonlyMap<Key, Value>, copy: (value: Value) => Value) {
    super();
    [this.#source, this.#copy] = [source, copy];
  }

  get hasWrites(): boolean {
    return this.#written.size + this.#deleted.size > 0 || this.#source.size === 0;
  }

  override get size(): number {
    const count = (keys: Iterable<Key>, inSource: boolean): number =>
      [...keys].filter((key) => this.#source.has(key) === inSource).length;
    return this.#source.size + count(this.#written.keys(), false) - count(this.#deleted, true);
  }

  override has(key: Key): boolean {
    return this.#written.has(key) || (this.#source.has(key) && !this.#deleted.has(key));
  }

  override get(key: Key): Value | undefined {
    if (this.#written.has(key)) return this.#written.get(key);
    return this.has(key) ? this.#copy(this.#source.get(key)!) : undefined;
  }

  override set(key: Key, value: Value): this {
    this.#deleted.delete(key);
    this.#written.set(key, value);
    return this;
  }

  override delete(key: Key): boolean {
    const had = this.has(key);
    this.#written.delete(key);
    this.#deleted.add(key);
    return had;
  }

  override clear(): void {
    this.#written.clear();
    this.#source = new Map();
  }

  override *keys(): MapIterator<Key> {
    for (const key of this.#source.keys()) if (!this.#deleted.has(key)) yield key;
    for (const key of this.#written.keys()) if (!this.#source.has(key)) yield key;
  }

  override *values(): MapIterator<Value> {
    for (const key of this.keys()) yield this.get(key)!;
  }

  override *entries(): MapIterator<[Key, Value]> {
    for (const key of this.keys()) yield [key, this.get(key)!];
  }

  override [Symbol.iterator](): MapIterator<[Key, Value]> {
    return this.entries();
  }

  override forEach(visit: (value: Value, key: Key, map: Map<Key, Value>) => void, self?: unknown): void {
    for (const [key, value] of this) visit.call(self, value, key, this);
  }
}
