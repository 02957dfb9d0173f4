import { ParseArrayPipe, ValidationPipe } from '@nestjs/common';
import { patch } from '../../adapters/patch.js';
import type { FieldError } from '../../lifecycle/request-issues.js';
import { currentScope } from '../../scope/context.js';
import type { Scope } from '../../scope/scope.js';

type Validate = (
  this: { isDetailedOutputDisabled?: boolean },
  ...args: unknown[]
) => Promise<FieldError[]> | FieldError[];

type TransformArray = (this: { validationPipe: object }, ...args: unknown[]) => unknown;

interface Validation {
  readonly errors: FieldError[];
  /** The index of the next item, for each pipe that is going through an array. */
  readonly nextItem: Map<object, number>;
}

/** A global symbol, since the copy of this package that patches the pipe may not be the one that reads the errors. */
const VALIDATION = Symbol.for('nestjs-plannable.validation');

/** Keeps class-validator's errors by field, before `ValidationPipe` flattens them into sentences. */
export function keepFieldErrors(): void {
  patch<Validate>(ValidationPipe.prototype, 'validate', function (validate, ...args) {
    const scope = currentScope();
    const result = validate.apply(this, args);
    if (!scope || this.isDetailedOutputDisabled) return result;
    const { errors, nextItem } = validationOf(scope);
    const item = nextItem.get(this);
    if (item !== undefined) nextItem.set(this, item + 1);
    return Promise.resolve(result).then((found) => {
      errors.push({ property: item?.toString(), children: found.map(copyOf) });
      return found;
    });
  });
  patch<TransformArray>(ParseArrayPipe.prototype, 'transform', function (transform, ...args) {
    const scope = currentScope();
    if (scope) validationOf(scope).nextItem.set(this.validationPipe, 0);
    return transform.apply(this, args);
  });
}

export function fieldErrorsOf(scope: Scope): FieldError[] {
  return validationOf(scope).errors;
}

function validationOf(scope: Scope & { [VALIDATION]?: Validation }): Validation {
  return (scope[VALIDATION] ??= { errors: [], nextItem: new Map() });
}

function copyOf({ property, constraints, children }: FieldError): FieldError {
  return { property, constraints: { ...constraints }, children: children?.map(copyOf) };
}
