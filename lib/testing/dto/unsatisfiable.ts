import type { DtoField } from '../../nest/dto/rules.js';

/** No value was found for a property. `path` leads to it from the outermost DTO. */
export class Unsatisfiable extends Error {
  readonly code = 'dto_unsatisfiable';

  constructor(
    private readonly path: readonly [DtoField, ...DtoField[]],
    private readonly rule: string,
    /** The property would nest without end, so an optional ancestor may be left out instead. */
    readonly endless = false,
  ) {
    const { dto, property } = path.at(-1) ?? path[0];
    const line = path.reduceRight((inner, field, at) => {
      const next = path[at + 1];
      const nested = next ? `arbitraryFor(${next.dto.name}, { ${inner} })` : inner;
      const value = next && field.rules.some(({ each }) => each) ? `fc.array(${nested})` : nested;
      return `overrides: { ${field.property}: ${value} }`;
    }, 'fc.constantFrom(/* valid values */)');
    const decorator =
      rule === 'nestedValidation' ? 'ValidateNested' : rule.replace(/^./, (c) => c.toUpperCase());
    super(
      `arbitraryFor cannot satisfy @${decorator} on ${dto.name}.${property}, together with its other rules. ` +
        (rule === 'isDate'
          ? "JSON has no dates: add @Type(() => Date), or pass your ValidationPipe's transformOptions. Otherwise pass"
          : 'Pass') +
        ` values that do:\n  ${line}`,
    );
  }

  within(parent: DtoField): Unsatisfiable {
    return new Unsatisfiable([parent, ...this.path], this.rule, this.endless);
  }
}
