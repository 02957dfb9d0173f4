import { Body, Controller, ForbiddenException, Get, Headers, Post, Query, Res } from '@nestjs/common';
import { ApiExcludeController } from '@nestjs/swagger';
import type { Response } from 'express';
import { AuthService } from './auth.service.js';
import { SIGN_IN_COOKIE } from './cookie-or-bearer.guard.js';

const REVIEW_PAGE = /^\/plans\/plan_[\da-f]+$/;

/** Keeps an approver's token in a cookie. A real app has its own sessions in place of this. */
@ApiExcludeController()
@Controller('sign-in')
export class SignInController {
  constructor(private readonly auth: AuthService) {}

  @Get()
  show(@Res() response: Response): void {
    sendForm(response, 'Sign in to review plans.');
  }

  @Post()
  async signIn(
    @Body('token') token: unknown,
    @Query('next') next: unknown,
    @Headers('sec-fetch-site') site: string | undefined,
    @Res() response: Response,
  ): Promise<void> {
    if (site && site !== 'same-origin') throw new ForbiddenException('Sign in from the sign-in page.');
    if (typeof token !== 'string' || !(await this.auth.findActiveUser(token))) {
      return sendForm(response.status(401), 'That is not the token of an active user. Try again.');
    }
    response
      .cookie(SIGN_IN_COOKIE, token, { httpOnly: true, sameSite: 'lax', path: '/plans' })
      .redirect(303, typeof next === 'string' && REVIEW_PAGE.test(next) ? next : '/plans');
  }
}

/** `message` is markup, so it must never come from the request. */
function sendForm(response: Response, message: string): void {
  response.set('content-security-policy', "default-src 'none'; form-action 'self'; frame-ancestors 'none'")
    .send(`<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Sign in</title>
<h1>Sign in</h1>
<p>${message}</p>
<form method="post">
  <label>Token <input name="token" type="password" required autofocus></label>
  <button>Sign in</button>
</form>
</html>`);
}
