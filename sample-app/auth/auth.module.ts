import { Global, Module } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import { User } from '../users/user.entity.js';
import { AuthService } from './auth.service.js';
import { SignInController } from './sign-in.controller.js';
import { SignInFilter } from './sign-in.filter.js';

/** Global, because `BearerAuthGuard` is made in every module that uses it. */
@Global()
@Module({
  imports: [TypeOrmModule.forFeature([User])],
  controllers: [SignInController],
  providers: [AuthService, { provide: APP_FILTER, useClass: SignInFilter }],
  exports: [AuthService],
})
export class AuthModule {}
