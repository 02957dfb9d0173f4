import { Body, Controller, Get, Param, Patch, UseGuards } from '@nestjs/common';
import { Plannable } from 'nestjs-plannable';
import { BearerAuthGuard } from '../auth/bearer-auth.guard.js';
import { CurrentUser } from '../auth/current-user.decorator.js';
import { Roles, RolesGuard } from '../auth/roles.guard.js';
import { ParseIdPipe } from '../parse-id.pipe.js';
import type { User } from '../users/user.entity.js';
import { ChangeQuotaDto } from './change-quota.dto.js';
import { Team } from './team.entity.js';
import { type ProjectStorage, TeamsService } from './teams.service.js';

@Controller({ path: 'teams', version: '1' })
@UseGuards(BearerAuthGuard, RolesGuard)
export class TeamsController {
  constructor(private readonly teams: TeamsService) {}

  @Get(':id/storage')
  listStorage(@CurrentUser() actor: User, @Param('id', ParseIdPipe) id: number): Promise<ProjectStorage[]> {
    return this.teams.listStorage(actor, id);
  }

  @Patch(':id/quota')
  @Roles(['admin'])
  @Plannable({ operation: 'change_team_quota', show: [Team] })
  changeQuota(
    @CurrentUser() actor: User,
    @Param('id', ParseIdPipe) id: number,
    @Body() change: ChangeQuotaDto,
  ): Promise<Team> {
    return this.teams.changeQuota(actor, id, change);
  }
}
