import type { NestInterceptor } from '@nestjs/common';
import { INTERCEPTORS_METADATA } from '@nestjs/common/constants.js';
import { map } from 'rxjs';
import { withoutNoResult } from '../../scope/no-result.js';

const interceptor: NestInterceptor = {
  intercept: (_context, next) => next.handle().pipe(map(withoutNoResult)),
};

/**
 * Hides a returned effect's missing result from the app's interceptors, whose look at it would block the plan.
 * Call it after every decorator has run and before routes are registered, so that it stands nearest to the handler.
 */
export function interceptAtHandler(handler: object): void {
  const others = (Reflect.getMetadata(INTERCEPTORS_METADATA, handler) ?? []) as unknown[];
  if (!others.includes(interceptor))
    Reflect.defineMetadata(INTERCEPTORS_METADATA, [...others, interceptor], handler);
}
