import { Injectable } from '@nestjs/common';
import type { AuthenticatedRequest } from './authenticated-request.js';
import { BearerAuthGuard } from './bearer-auth.guard.js';

export const SIGN_IN_COOKIE = 'token';

/** For the plan endpoints alone, which refuse cross-site posts. The API's own routes take no cookie. */
@Injectable()
export class CookieOrBearerGuard extends BearerAuthGuard {
  protected override tokenOf(request: AuthenticatedRequest): string | undefined {
    if (request.headers.authorization) return super.tokenOf(request);
    return (
      new URLSearchParams(request.headers.cookie?.replaceAll(/;\s*/g, '&')).get(SIGN_IN_COOKIE) ?? undefined
    );
  }
}
