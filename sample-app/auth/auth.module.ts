import { Global, Module } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { User } from '../users/user.entity.js';
import { AuthService } from './auth.service.js';

/** Global, because `BearerAuthGuard` is made in every module that uses it. */
@Global()
@Module({ imports: [TypeOrmModule.forFeature([User])], providers: [AuthService], exports: [AuthService] })
export class AuthModule {}
