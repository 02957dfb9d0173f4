import type { Type } from '@nestjs/common';
import type { ValidationError } from 'class-validator';
import { constraintsOf, peers, type DtoField, type Rule } from '../../nest/dto/rules.js';

export type Body = Record<string, unknown>;

interface BrokenRule {
  readonly property: string;
  readonly rule: string;
}

// PostgreSQL's text and jsonb hold neither NUL nor half of a surrogate pair.
function isStorable(value: unknown): boolean {
  if (typeof value === 'string') return !value.includes('\0') && !/\p{Surrogate}/u.test(value);
  return typeof value !== 'object' || value === null || Object.values(value).every(isStorable);
}

function ruleNamesOf(error: ValidationError): string[] {
  return [...Object.keys(error.constraints ?? {}), ...(error.children ?? []).flatMap(ruleNamesOf)];
}

/** Transforms and validates as Nest's ValidationPipe does, but without the asynchronous validators. */
export class DtoValidator {
  /** Validators that return a promise without being declared `async`. They may query a database. */
  private readonly undeclaredAsync = new Set<{ async: boolean }>();

  constructor(private readonly transformOptions: object | undefined) {}

  violations(dto: Type<object>, body: Body): BrokenRule[] {
    for (const constraint of this.undeclaredAsync) constraint.async = true;
    try {
      const { validator } = peers.load();
      const errors = validator.validateSync(this.instance(dto, body), { forbidUnknownValues: false });
      return errors.flatMap((error) =>
        ruleNamesOf(error).map((rule) => ({ property: error.property, rule })),
      );
    } finally {
      for (const constraint of this.undeclaredAsync) constraint.async = false;
    }
  }

  /** Whether the body breaks exactly this many rules. False if a transform or a validator throws on it. */
  breaksExactly(count: number, dto: Type<object>, body: Body): boolean {
    try {
      return this.violations(dto, body).length === count;
    } catch {
      return false;
    }
  }

  /** Validates one property alone. A rule that reads other properties passes here, and is checked with the body. */
  accepts(field: DtoField, rules: readonly Rule[], json: unknown): boolean {
    try {
      const value = this.instance(field.dto, { [field.key]: json })[field.property];
      return isStorable(json) && rules.every((rule) => this.passes(field, rule, value));
    } catch {
      return false;
    }
  }

  private passes({ dto, property }: DtoField, rule: Rule, value: unknown): boolean {
    let needsBody = false;
    const object = new Proxy({ [property]: value } as Body, {
      get(target, key): unknown {
        needsBody ||= key !== property;
        return Reflect.get(target, key);
      },
    });
    const args = { targetName: dto.name, property, object, value, constraints: rule.constraints };
    const items: unknown[] = rule.each && Array.isArray(value) ? value : [value];
    try {
      const passed = constraintsOf(rule).every((constraint) =>
        items.every((item) => {
          if (constraint.async || this.undeclaredAsync.has(constraint)) return true;
          const verdict = constraint.instance.validate(item, args);
          if (typeof verdict === 'object' && verdict !== null && 'then' in verdict) {
            this.undeclaredAsync.add(constraint);
            verdict.then(undefined, () => undefined);
          }
          return Boolean(verdict);
        }),
      );
      return passed || needsBody;
    } catch {
      return needsBody;
    }
  }

  private instance(dto: Type<object>, body: Body): Body {
    const { transformer } = peers.load();
    return transformer.plainToInstance(dto, structuredClone(body), this.transformOptions) as Body;
  }
}
