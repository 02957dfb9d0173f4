import { type DynamicModule, Module, ValidationPipe } from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { PlannableModule } from 'nestjs-plannable';
import { PlannableMcpModule } from 'nestjs-plannable/mcp';
import type { AuthenticatedRequest } from './auth/authenticated-request.js';
import { AuthModule } from './auth/auth.module.js';
import { AuthService } from './auth/auth.service.js';
import { CookieOrBearerGuard } from './auth/cookie-or-bearer.guard.js';
import { DatabaseModule } from './database/database.module.js';
import type { TestDatabase } from 'nestjs-plannable/testing';
import { GroupsModule } from './groups/groups.module.js';
import { ProjectsModule } from './projects/projects.module.js';
import { RiskModule } from './risk/risk.module.js';
import { Settings } from './settings.js';
import { SignUpModule } from './sign-up/sign-up.module.js';
import { TeamsModule } from './teams/teams.module.js';

@Module({
  imports: [
    PlannableModule.forRootAsync({
      inject: [Settings, AuthService],
      useFactory: (settings: Settings, auth: AuthService) => ({
        secret: settings.planSecret,
        caller: (request: AuthenticatedRequest) => request.user?.id,
        guards: [CookieOrBearerGuard],
        canApprove: (request: AuthenticatedRequest, plan, proposer) =>
          auth.canApprove(request.user!, plan, proposer),
      }),
    }),
    PlannableMcpModule.forRoot(),
    AuthModule,
    GroupsModule,
    ProjectsModule,
    RiskModule,
    SignUpModule,
    TeamsModule,
  ],
  providers: [
    {
      provide: APP_PIPE,
      useFactory: () => new ValidationPipe({ whitelist: true, forbidNonWhitelisted: true, transform: true }),
    },
  ],
})
export class AppModule {
  static forRoot(settings: Settings, database: TestDatabase['options']): DynamicModule {
    return {
      module: AppModule,
      global: true,
      imports: [DatabaseModule.forRoot(database)],
      providers: [{ provide: Settings, useValue: settings }],
      exports: [Settings],
    };
  }
}
