/** Counts what happened, by name. */
export class Tally {
  readonly #counts = new Map<string, number>();

  add(name: string, count = 1): void {
    this.#counts.set(name, this.of(name) + count);
  }

  of(name: string): number {
    return this.#counts.get(name) ?? 0;
  }

  toString(): string {
    return [...this.#counts.keys()]
      .sort()
      .map((name) => `${String(this.of(name)).padStart(8)}  ${name}`)
      .join('\n');
  }
}
