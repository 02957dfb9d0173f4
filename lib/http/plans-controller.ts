import { Controller, Delete, Get, Inject, Post, Req, Res, UseGuards, VERSION_NEUTRAL } from '@nestjs/common';
import { approve, awaitingApproval } from '../lifecycle/approval.js';
import { execute } from '../lifecycle/execute.js';
import { manifestOf } from '../lifecycle/manifest.js';
import { listChanges, listEffects, pageOfChanges, pageOfEffects } from '../lifecycle/paging.js';
import type { Services } from '../lifecycle/services.js';
import { currentPlan, findPlan, revoke } from '../lifecycle/status.js';
import { isRecord } from '../plan/json.js';
import { refusal } from '../plan/problem.js';
import type { StoredPlan } from '../store/plans.js';
import { Endpoint } from './endpoint.js';
import { GATEWAY_HOLDER, type GatewayHolder } from './gateway.js';
import { withLinksFor } from './links.js';
import { PlansGuard } from './plans-guard.js';
import { announcesBody, rawRequest, type PlatformRequest, type PlatformResponse } from './platform.js';
import { replay } from './replay.js';
import { assertSameOrigin } from './same-origin.js';
import type { StoredRequest } from './stored-request.js';

type Request = PlatformRequest & Readonly<{ params: Readonly<{ planId: string }> }>;

/** The endpoints under `/plans`. Parameters are read from the request, out of reach of the app's global pipes. */
@Controller({ path: 'plans', version: VERSION_NEUTRAL })
@UseGuards(PlansGuard)
export class PlansController extends Endpoint {
  constructor(@Inject(GATEWAY_HOLDER) holder: GatewayHolder) {
    super(holder);
  }

  @Post(':planId/execute')
  execute(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.answer(request, response, (gateway, caller) => {
      if (hasBody(request)) {
        throw refusal(
          'unexpected_body',
          'Execute takes no body, since the plan holds the request.',
          'Send no body. To change the request, preview it again.',
        );
      }
      return execute(gateway.services, request.params.planId, caller, (_operation, input) => {
        if (isRecord(input)) return replay(gateway, input as StoredRequest, rawRequest(request));
        throw refusal(
          'operation_not_found',
          "The plan is for a provider's method, which has no route.",
          'Execute it through Planner.',
        );
      });
    });
  }

  @Get()
  awaiting(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.answer(request, response, ({ services, canApprove }, caller) =>
      awaitingApproval(
        withLinksFor(services, request.params),
        caller,
        (plan) => canApprove(request, plan),
        cursorOf(request),
      ),
    );
  }

  @Post(':planId/approve')
  approve(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.#withPlan(request, response, (services, stored, { caller }) => {
      assertSameOrigin(rawRequest(request));
      return approve(services, stored, caller);
    });
  }

  @Get(':planId')
  get(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.#withPlan(request, response, (_services, stored) => currentPlan(stored));
  }

  @Delete(':planId')
  revoke(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.#withPlan(request, response, (services, stored, { caller }) =>
      revoke(services, stored, caller),
    );
  }

  @Get(':planId/changes')
  changes(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.#withPlan(request, response, (services, stored, { cursor }) =>
      cursor === undefined ? listChanges(stored) : pageOfChanges(services, stored, cursor),
    );
  }

  @Get(':planId/effects')
  effects(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.#withPlan(request, response, (services, stored, { cursor }) =>
      cursor === undefined ? listEffects(services, stored) : pageOfEffects(services, stored, cursor),
    );
  }

  @Get(':planId/manifest')
  manifest(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.#withPlan(request, response, (services, stored, { cursor }) =>
      manifestOf(services, stored, cursor),
    );
  }

  #withPlan(
    request: Request,
    response: PlatformResponse,
    use: (
      services: Services,
      stored: StoredPlan,
      asked: { caller: string; cursor: string | undefined },
    ) => unknown,
  ): Promise<void> {
    return this.answer(request, response, async ({ services, canApprove }, caller) => {
      const stored = await findPlan(services, request.params.planId, caller, (plan) =>
        canApprove(request, plan),
      );
      return use(services, stored, { caller, cursor: cursorOf(request) });
    });
  }
}

function cursorOf(request: Request): string | undefined {
  return new URLSearchParams(rawRequest(request).url!.split('?')[1]).get('cursor') || undefined;
}

/** Many clients send `{}` when they have nothing to send. */
function hasBody(request: Request): boolean {
  const raw = rawRequest(request);
  const isEmptyObject = isRecord(request.body) && Object.keys(request.body).length === 0;
  return announcesBody(raw) && !(isEmptyObject && /json/i.test(raw.headers['content-type'] ?? ''));
}
