import { Inject, Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import { isObservable, lastValueFrom } from 'rxjs';
import { HTTP_RUNTIME, type HttpRuntimeHolder } from '../http-runtime.js';

/** Applies the guards from the module's options, which may be known only once the app has started. */
@Injectable()
export class PlansGuard implements CanActivate {
  constructor(@Inject(HTTP_RUNTIME) private readonly holder: HttpRuntimeHolder) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    for (const guard of await this.holder.http!.guardsFor(context)) {
      const verdict = await guard.canActivate(context);
      if (!(isObservable(verdict) ? await lastValueFrom(verdict) : verdict)) return false;
    }
    return true;
  }
}
