import { Controller, Delete, Get, Post, Req, Res, UseGuards, VERSION_NEUTRAL } from '@nestjs/common';
import {
  closeDecision,
  findDecision,
  openDecision,
  presentDecision,
} from '../../lifecycle/decisions/decisions.js';
import type { PlatformRequest, PlatformResponse } from '../platform.js';
import { Endpoint } from './endpoint.js';
import { PlansGuard } from './plans-guard.js';

type Request = PlatformRequest & Readonly<{ params: Readonly<{ decisionId: string }> }>;

/** The endpoints under `/decisions`. */
@Controller({ path: 'decisions', version: VERSION_NEUTRAL })
@UseGuards(PlansGuard)
export class DecisionsController extends Endpoint {
  @Post()
  open(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.answer(request, response, ({ services, canReserve }, caller) =>
      openDecision(services, caller, request.body, (lock) => canReserve(request, lock)),
    );
  }

  @Get(':decisionId')
  get(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.answer(request, response, async ({ services }, caller) =>
      presentDecision(await findDecision(services.database, request.params.decisionId, caller)),
    );
  }

  @Delete(':decisionId')
  close(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.answer(request, response, ({ services }, caller) =>
      closeDecision(services, request.params.decisionId, caller),
    );
  }
}
