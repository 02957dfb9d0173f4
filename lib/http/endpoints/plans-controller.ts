import { Controller, Delete, Get, Post, Req, Res, UseGuards, VERSION_NEUTRAL } from '@nestjs/common';
import { ANONYMOUS } from '../../lifecycle/anonymous.js';
import { approve, awaitingApproval, type CanApprove } from '../../lifecycle/approval/approval.js';
import { execute } from '../../lifecycle/execute/execute.js';
import type { Services } from '../../lifecycle/services.js';
import {
  listChanges,
  listEffects,
  pageOfChanges,
  pageOfEffects,
} from '../../lifecycle/stored-plans/listings.js';
import { manifestOf } from '../../lifecycle/stored-plans/manifest.js';
import { currentPlan, findPlan, revoke } from '../../lifecycle/stored-plans/status.js';
import { isRecord, type Json } from '../../plan/json.js';
import { itemsOf, pageLink, parseCursor, truncateGroup } from '../../plan/paging/first-pages.js';
import type { Plan, PlanListing } from '../../plan/plan.js';
import { PlanError, refusal } from '../../plan/problem.js';
import type { Database, StoredPlan } from '../../postgres/index.js';
import { NEEDS_NO_GUARDS } from '../guard-hooks.js';
import type { HttpRuntime } from '../http-runtime.js';
import {
  announcesBody,
  appendCookie,
  rawRequest,
  rawResponse,
  type PlatformRequest,
  type PlatformResponse,
} from '../platform.js';
import { replay } from '../replay/replay.js';
import { leaveSessionUnsaved } from '../replay/session.js';
import type { StoredRequest } from '../replay/stored-request.js';
import { sendFailure } from '../responses.js';
import { sendToBrowser, wantsPage, type BrowserAnswer } from '../review/browser.js';
import { groupPage } from '../review/group-page.js';
import { planPage } from '../review/plan-page.js';
import { refusalPage } from '../review/refusal-page.js';
import type { Group } from '../review/tables.js';
import { waitingPage } from '../review/waiting-page.js';
import { withDefaultPath } from './cookies.js';
import { Endpoint } from './endpoint.js';
import { withLinksFor } from './links.js';
import { admitHolder, isHolder, isOpenToHolders, OpenToHolders } from './plan-holders.js';
import { PlansGuard } from './plans-guard.js';
import { assertSameOrigin } from './same-origin.js';

type Request = PlatformRequest & Readonly<{ params: Readonly<{ planId: string }> }>;

type Awaitable<T> = T | Promise<T>;

/** A plan that the caller may see. */
type Found = Readonly<{ services: Services; stored: StoredPlan; caller: string }>;

/** The endpoints under `/plans`. Parameters are read from the request, out of reach of the app's global pipes. */
@Controller({ path: 'plans', version: VERSION_NEUTRAL })
@UseGuards(PlansGuard)
export class PlansController extends Endpoint {
  @Post(':planId/execute')
  @OpenToHolders
  execute(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.answer(request, response, async (http, caller) => {
      rejectBody(request);
      let cookies = (): string[] => [];
      const execution = await execute(http.services, request.params.planId, caller, async (_name, input) => {
        const stored = asStoredRequest(input);
        const held = await replay(http, stored, Buffer.from(stored.body, 'base64'), rawRequest(request));
        leaveSessionUnsaved(request);
        cookies = () => held.cookies.map((cookie) => withDefaultPath(cookie, stored.url));
        return held;
      });
      for (const cookie of cookies()) appendCookie(response, cookie);
      return execution;
    });
  }

  @Get()
  awaiting(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    const list = ({ services, canApprove }: HttpRuntime, caller: string): Promise<PlanListing> => {
      const mayApprove: CanApprove = (plan, proposer) => canApprove(request, plan, proposer);
      return awaitingApproval(withLinksFor(services, request.params), caller, mayApprove, cursorOf(request));
    };
    return this.#answerAsJsonOrPage(request, response, list, waitingPage);
  }

  @Post(':planId/approve')
  approve(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.#decide(request, response, approve);
  }

  /** The same as `DELETE`, for a form, which cannot send one. */
  @Post(':planId/reject')
  @OpenToHolders
  reject(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.#decide(request, response, revoke);
  }

  @Get(':planId')
  @OpenToHolders
  get(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.#withPlan(request, response, ({ stored }) => currentPlan(stored), review);
  }

  @Delete(':planId')
  @OpenToHolders
  revoke(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.#withPlan(request, response, ({ services, stored, caller }) =>
      revoke(services, stored, caller),
    );
  }

  @Get(':planId/changes')
  @OpenToHolders
  changes(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.#groups(request, response, (_database, stored) => listChanges(stored), pageOfChanges);
  }

  @Get(':planId/effects')
  @OpenToHolders
  effects(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.#groups(request, response, listEffects, pageOfEffects);
  }

  @Get(':planId/manifest')
  manifest(@Req() request: Request, @Res() response: PlatformResponse): Promise<void> {
    return this.#withPlan(request, response, ({ services, stored }) =>
      manifestOf(services.database, stored, cursorOf(request)),
    );
  }

  async [NEEDS_NO_GUARDS](request: Request, handler: object): Promise<boolean> {
    const { hasPublicRoutes, services } = this.holder.http!;
    return hasPublicRoutes && isOpenToHolders(handler) && admitHolder(services.database, request);
  }

  protected override async callerOf(request: PlatformRequest): Promise<string> {
    return isHolder(request) ? ANONYMOUS : super.callerOf(request);
  }

  #decide(request: Request, response: PlatformResponse, decide: typeof approve): Promise<void> {
    const use = ({ services, stored, caller }: Found): Promise<Plan> => {
      assertSameOrigin(rawRequest(request));
      return decide(services, stored, caller);
    };
    return this.#withPlan(request, response, use, (_found, { links }) => ({ redirect: links!.self }));
  }

  #groups(
    request: Request,
    response: PlatformResponse,
    list: (database: Database, stored: StoredPlan) => unknown,
    page: (database: Database, stored: StoredPlan, cursor: string) => Promise<Group>,
  ): Promise<void> {
    const cursor = cursorOf(request);
    const all = ({ services, stored }: Found): unknown => list(services.database, stored);
    if (cursor === undefined) return this.#withPlan(request, response, all, review);
    const one = ({ services, stored }: Found): Promise<Group> => page(services.database, stored, cursor);
    return this.#withPlan(request, response, one, ({ stored }, group) =>
      groupPage(stored.plan, group, cursor),
    );
  }

  /** Answers with what `use` makes of the plan. `show` turns that into a page, or else a browser gets JSON too. */
  #withPlan<Body>(
    request: Request,
    response: PlatformResponse,
    use: (found: Found) => Awaitable<Body>,
    show?: (found: Found, body: Body) => Awaitable<BrowserAnswer>,
  ): Promise<void> {
    let found: Found;
    const work = async ({ services, canApprove }: HttpRuntime, caller: string): Promise<Body> => {
      const mayApprove: CanApprove = (plan, proposer) =>
        caller !== ANONYMOUS && canApprove(request, plan, proposer);
      const stored = await findPlan(services.database, request.params.planId, caller, mayApprove);
      found = { services, stored, caller };
      return use(found);
    };
    return this.#answerAsJsonOrPage(request, response, work, show && ((body) => show(found, body)));
  }

  /** A browser and an agent go through the same work, and only the form of the answer differs. */
  async #answerAsJsonOrPage<Body>(
    request: Request,
    response: PlatformResponse,
    work: (http: HttpRuntime, caller: string) => Promise<Body>,
    show: ((body: Body) => Awaitable<BrowserAnswer>) | undefined,
  ): Promise<void> {
    if (!show || !wantsPage(request)) return this.answer(request, response, work);
    const http = this.holder.http!;
    try {
      const body = await work(http, await this.callerOf(request));
      sendToBrowser(response, await show(body));
    } catch (error) {
      if (error instanceof PlanError) sendToBrowser(response, refusalPage(error.problem), error.status);
      else sendFailure(rawResponse(response), error, 'execution_failed', response.getHeaders());
    }
  }
}

async function review({ services, stored, caller }: Found): Promise<BrowserAnswer> {
  const { effects } = await listEffects(services.database, stored);
  const groups = [...listChanges(stored).changes, ...effects].map((group) =>
    withFirstItem(services.database, stored, group),
  );
  return planPage(stored, await Promise.all(groups), caller);
}

/** An item may be too large for the plan to hold, and an approver must still see one. */
async function withFirstItem(database: Database, stored: StoredPlan, group: Group): Promise<Group> {
  if (itemsOf(group).length > 0 || group.next === null) return group;
  const page = await ('rows' in group ? pageOfChanges : pageOfEffects)(database, stored, group.next);
  const second = { ...parseCursor(group.next)!, offset: 1 };
  const next = pageLink(stored.plan.links!.self, 'rows' in group ? 'changes' : 'effects', second);
  return truncateGroup(page, 1, page.count > 1 ? next : null);
}

function cursorOf(request: Request): string | undefined {
  return new URLSearchParams(rawRequest(request).url!.split('?')[1]).get('cursor') || undefined;
}

/** An empty JSON object passes, since many clients send `{}` when they have nothing to send. */
function rejectBody(request: Request): void {
  const raw = rawRequest(request);
  const isEmptyObject = isRecord(request.body) && Object.keys(request.body).length === 0;
  if (!announcesBody(raw) || (isEmptyObject && /json/i.test(raw.headers['content-type'] ?? ''))) return;
  const repair = 'Send no body. To change the request, preview it again.';
  throw refusal('unexpected_body', 'Execute takes no body, since the plan holds the request.', repair);
}

function asStoredRequest(input: Json): StoredRequest {
  if (isRecord(input)) return input as StoredRequest;
  const detail = "The plan is for a provider's method, which has no route.";
  throw refusal('operation_not_found', detail, 'Execute it through Planner.');
}
