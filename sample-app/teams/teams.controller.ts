import { Body, Controller, Get, Param, Patch, Post, UseGuards } from '@nestjs/common';
import { Plannable } from 'nestjs-plannable';
import { AuditEvent } from '../audit/audit-event.entity.js';
import { BearerAuthGuard } from '../auth/bearer-auth.guard.js';
import { CurrentUser } from '../auth/current-user.decorator.js';
import { Roles, RolesGuard } from '../auth/roles.guard.js';
import type { SeatPurchase } from '../billing/billing.service.js';
import { Subscription } from '../billing/subscription.entity.js';
import { ParseIdPipe } from '../parse-id.pipe.js';
import { purchaseSummary, quotaSummary } from '../summaries.js';
import type { User } from '../users/user.entity.js';
import { BuySeatsDto } from './buy-seats.dto.js';
import { ChangeQuotaDto } from './change-quota.dto.js';
import { QuotaHistory } from './quota-history.entity.js';
import { Team } from './team.entity.js';
import { type ProjectStorage, type Seats, TeamsService } from './teams.service.js';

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
  @Plannable({ operation: 'change_team_quota', show: [Team, QuotaHistory], summary: quotaSummary })
  changeQuota(
    @CurrentUser() actor: User,
    @Param('id', ParseIdPipe) id: number,
    @Body() change: ChangeQuotaDto,
  ): Promise<Team> {
    return this.teams.changeQuota(actor, id, change);
  }

  @Get(':id/seats')
  seats(@CurrentUser() actor: User, @Param('id', ParseIdPipe) id: number): Promise<Seats> {
    return this.teams.seats(actor, id);
  }

  @Post(':id/seats')
  @Roles(['admin'])
  @Plannable({ operation: 'buy_seats', show: [Subscription, AuditEvent], summary: purchaseSummary })
  buySeats(
    @CurrentUser() actor: User,
    @Param('id', ParseIdPipe) id: number,
    @Body() order: BuySeatsDto,
  ): Promise<SeatPurchase> {
    return this.teams.buySeats(actor, id, order);
  }
}
