import { type ArgumentsHost, Catch, UnauthorizedException } from '@nestjs/common';
import { BaseExceptionFilter } from '@nestjs/core';
import type { Request, Response } from 'express';

/** Sends a browser that is not signed in to the sign-in page, and from there back to the plan. */
@Catch(UnauthorizedException)
export class SignInFilter extends BaseExceptionFilter {
  override catch(exception: UnauthorizedException, host: ArgumentsHost): void {
    const request = host.switchToHttp().getRequest<Request>();
    const page = /^\/plans(\/\w+)?/.exec(request.path)?.[0];
    if (!page || request.accepts('json', 'html') !== 'html') return super.catch(exception, host);
    host.switchToHttp().getResponse<Response>().redirect(303, `/sign-in?next=${page}`);
  }
}
