import { ValidationPipe } from '@nestjs/common';
import { currentScope } from '../capture/context.js';
import { patch } from '../capture/patch.js';
import type { Scope } from '../capture/scope.js';
import type { FieldError } from '../lifecycle/request-issues.js';

type Validate = (this: ValidationPipe, ...args: unknown[]) => Promise<FieldError[]> | FieldError[];

/** The copy of this package that patches the pipe may not be the one that reads the errors. */
const FIELD_ERRORS = Symbol.for('nestjs-plannable.field-errors');

type Validated = Scope & { [FIELD_ERRORS]?: FieldError[] };

/** The pipe flattens class-validator's errors into sentences, which need not name their field. So they are kept here. */
export function keepFieldErrors(): void {
  patch<Validate>(
    ValidationPipe.prototype,
    'validate',
    (validate) =>
      function (...args) {
        const scope: Validated | undefined = currentScope();
        const result = validate.apply(this, args);
        if (!scope) return result;
        return Promise.resolve(result).then((errors) => {
          scope[FIELD_ERRORS] = [...fieldErrorsOf(scope), ...errors.map(snapshot)];
          return errors;
        });
      },
  );
}

export function fieldErrorsOf(scope: Validated): FieldError[] {
  return scope[FIELD_ERRORS] ?? [];
}

function snapshot({ property, constraints, children }: FieldError): FieldError {
  return { property, constraints: { ...constraints }, children: children?.map(snapshot) };
}
