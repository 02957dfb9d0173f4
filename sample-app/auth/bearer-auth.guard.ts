import { type CanActivate, type ExecutionContext, Injectable, UnauthorizedException } from '@nestjs/common';
import { AuthService } from './auth.service.js';
import type { AuthenticatedRequest } from './authenticated-request.js';

@Injectable()
export class BearerAuthGuard implements CanActivate {
  constructor(private readonly auth: AuthService) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const request = context.switchToHttp().getRequest<AuthenticatedRequest>();
    const token = this.tokenOf(request);
    const user = token && (await this.auth.findActiveUser(token));
    if (!user) throw new UnauthorizedException('Send the bearer token of an active user.');
    request.user = user;
    return true;
  }

  protected tokenOf(request: AuthenticatedRequest): string | undefined {
    return /^Bearer (\S+)$/i.exec(request.headers.authorization ?? '')?.[1];
  }
}
