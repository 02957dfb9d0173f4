import * as nest from '@nestjs/common';
import { patch } from '../../adapters/patch.js';
import { errorsIn, type FieldError } from '../../lifecycle/error-fields.js';
import { pointerStep } from '../../plan/json.js';
import { currentScope } from '../../scope/context.js';
import type { Scope } from '../../scope/scope.js';

type Validate<Result> = (
  this: { isDetailedOutputDisabled?: boolean },
  ...args: unknown[]
) => Promise<Result> | Result;

type Transform = (
  this: { validationPipe: object },
  value: unknown,
  metadata?: nest.ArgumentMetadata,
) => unknown;

interface Validation {
  readonly errors: FieldError[][];
  /** The index of the next item, for each pipe that is going through an array. */
  readonly nextItem: Map<object, number>;
  /** The pointer to what a schema is about to check, as `/email` for `@Body('email', { schema })`. */
  schemaPath: string;
}

/** A global symbol, since the copy of this package that patches the pipe may not be the one that reads the errors. */
const VALIDATION = Symbol.for('nestjs-plannable.validation');

/** Keeps the errors of Nest's validation pipes by field, before the pipes flatten them into sentences. */
export function keepFieldErrors(): void {
  keepClassValidatorErrors();
  // Nest has this pipe from version 12.
  const schemaPipe = Reflect.get(nest, 'StandardSchemaValidationPipe') as nest.Type | undefined;
  if (schemaPipe) keepSchemaErrors(schemaPipe.prototype as object);
}

export function fieldErrorsOf(scope: Scope): FieldError[] {
  return validationOf(scope).errors.flat();
}

function keepClassValidatorErrors(): void {
  patch<Validate<unknown[]>>(nest.ValidationPipe.prototype, 'validate', function (validate, ...args) {
    const scope = currentScope();
    const result = validate.apply(this, args);
    if (!scope || this.isDetailedOutputDisabled) return result;
    const { errors, nextItem } = validationOf(scope);
    const item = nextItem.get(this);
    if (item !== undefined) nextItem.set(this, item + 1);
    return Promise.resolve(result).then((found) => {
      errors.push(errorsIn(found, item === undefined ? '' : `/${item}`));
      return found;
    });
  });
  patch<Transform>(nest.ParseArrayPipe.prototype, 'transform', function (transform, ...args) {
    const scope = currentScope();
    if (scope) validationOf(scope).nextItem.set(this.validationPipe, 0);
    return transform.apply(this, args);
  });
}

/** For zod, Valibot and any other Standard Schema. The pipe's `transform` calls `validate` before it awaits anything. */
function keepSchemaErrors(pipe: object): void {
  patch<Transform>(pipe, 'transform', function (transform, value, metadata) {
    const scope = currentScope();
    if (scope) validationOf(scope).schemaPath = metadata?.data ? pointerStep(String(metadata.data)) : '';
    return transform.call(this, value, metadata);
  });
  patch<Validate<{ issues?: unknown }>>(pipe, 'validate', function (validate, ...args) {
    const scope = currentScope();
    const result = validate.apply(this, args);
    if (!scope) return result;
    const { errors, schemaPath } = validationOf(scope);
    return Promise.resolve(result).then((found) => {
      errors.push(errorsIn(found.issues, schemaPath));
      return found;
    });
  });
}

function validationOf(scope: Scope & { [VALIDATION]?: Validation }): Validation {
  return (scope[VALIDATION] ??= { errors: [], nextItem: new Map(), schemaPath: '' });
}
