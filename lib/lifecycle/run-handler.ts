import type { Capture } from '../plan/capture.js';
import { Blocker } from '../plan/issue.js';
import { FORMAT, type RunTransaction, type SharedSession } from '../postgres/index.js';
import { PlaceholderCalls } from '../scope/inline-calls.js';
import { Scope, type App, type ScopeMode } from '../scope/scope.js';
import { StableValues } from '../scope/stable-values.js';
import type { HandlerAnswer, HeldRequest } from './operation.js';

/** A held request with the transaction that it runs in. A preview and an execute differ only in that transaction. */
export interface HandlerRun {
  readonly app: App;
  readonly held: HeldRequest;
  readonly transaction: RunTransaction;
}

export interface HandlerResult {
  /** Undefined if the handler ran out of time. */
  readonly answer: HandlerAnswer | undefined;
  readonly scope: Scope;
  readonly capture: Capture;
}

/** Runs the handler in a scope, and captures what it wrote and sent. The caller must commit or discard the scope. */
export async function runHandler(run: HandlerRun, mode: ScopeMode): Promise<HandlerResult> {
  const scope = await openScope(run, run.transaction.handlerSession(), mode);
  try {
    const answer = await scope.supervise(() => run.held.run(scope)).catch(unlessBlocker);
    if (scope.session.fatalError) throw scope.session.fatalError;
    return { answer, scope, capture: await captureOf(scope) };
  } catch (error) {
    await scope.discard();
    throw error;
  }
}

async function captureOf(scope: Scope): Promise<Capture> {
  const { transaction, session, effects, call } = scope;
  try {
    for (const channel of transaction.notifications()) effects.noteNotification(channel);
  } catch (error) {
    if (!(error instanceof Blocker)) throw error;
    scope.findings.refuse(error);
  }
  return {
    changes: await transaction.changes(),
    effects: effects.sets,
    inlineCalls: call.inline.calls,
    traces: session.traces,
    standIns: {},
    startedAt: transaction.startedAt,
    endedAt: Date.now(),
  };
}

/** Runs code that is no part of the plan, such as `authorize`. Its writes and effects are dropped, and reported. */
export async function dryRun<T>(
  run: HandlerRun,
  work: () => Promise<T> | T,
): Promise<{ result: T; wrote: boolean; session: SharedSession }> {
  const session = run.transaction.scratchSession();
  const scope = await openScope(run, session, previewMode(run));
  const result = await scope
    .supervise(() => scope.enter(async () => work()))
    .catch((error: unknown) => {
      throw session.fatalError ?? error;
    })
    .finally(() => scope.discard());
  return {
    result,
    session,
    wrote: session.rowsWritten > 0 || scope.effects.sets.some(({ unchecked }) => !unchecked),
  };
}

/** Runs the module's `prepare`, for a request that came over HTTP. Whatever it sets lasts for the whole transaction. */
export async function prepare(run: HandlerRun): Promise<void> {
  const { app, held, transaction } = run;
  if (!app.prepare || !held.request) return;
  const { wrote, session } = await dryRun(run, () =>
    app.dataSource.transaction(async (manager) => app.prepare!.call(undefined, manager, held.request!)),
  );
  transaction.keepSettingsOf(session);
  if (!wrote) return;
  const [message, repair] = ["PlannableModule's prepare writes.", 'Let it only read and change settings.'];
  transaction.findings.refuse(new Blocker('unsupported_statement', message, repair));
}

export function previewMode({ transaction }: HandlerRun): ScopeMode {
  const inline = new PlaceholderCalls(transaction.findings);
  return { mode: 'preview', format: FORMAT, stable: new StableValues(), inline };
}

async function openScope(
  { app, held, transaction }: HandlerRun,
  session: SharedSession,
  mode: ScopeMode,
): Promise<Scope> {
  await app.installAdapters();
  const call = { ...mode, operation: held.operation.name, request: held.injected };
  return new Scope(app, transaction, session, call);
}

function unlessBlocker(error: unknown): undefined {
  if (!(error instanceof Blocker)) throw error;
}
