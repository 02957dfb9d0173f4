import { identifyCaller, type CallerId } from '../../lifecycle/caller.js';
import type { HandlerAnswer, HeldRequest } from '../../lifecycle/operation.js';
import { requestIssues, thrownBody } from '../../lifecycle/request-issues.js';
import { isRecord, jsonText, type Json } from '../../plan/json.js';
import { keepingDeepAsText } from '../../plan/nesting.js';
import { decode } from '../../plan/plain-data.js';
import { refusal } from '../../plan/problem.js';
import { awaitResult } from '../../scope/effect.js';
import { withoutNoResult } from '../../scope/no-result.js';
import { isServed, type AppOperation, type Operations } from '../discovery/operations.js';

/** Prepares a call to a `@Plannable` provider method. A preview and an execution both pass it plain data. */
export function holdCall(operations: Operations, name: string, args: Json, callerId: CallerId): HeldRequest {
  const operation = operations.named(name);
  if (operation && isServed(operation)) {
    const repair = "Use its /plan route, or put @Plannable on a provider's method.";
    const kind = operation.isRoute ? 'a route' : 'a GraphQL mutation';
    throw refusal('operation_not_found', `${name} is ${kind}, and Planner would skip its guards.`, repair);
  }
  if (!operation) {
    const known = operations.all.filter((other) => !isServed(other)).map((other) => other.name);
    const repair =
      known.length > 0 ? `Use one of: ${known.join(', ')}.` : "Put @Plannable on a provider's method.";
    throw refusal('operation_not_found', `There is no operation called ${name}.`, repair);
  }

  const call = async (): Promise<HandlerAnswer> => {
    const body = await callMethod(operation, decode(args) as unknown[]);
    return { reply: { status: 200, headers: {}, body }, issues: [], failure: undefined };
  };
  const input = { params: {}, query: {}, body: undefined, args: decode(args) as unknown[] };
  const caller = identifyCaller(callerId);
  return {
    operation,
    callerId,
    caller,
    countedAs: caller,
    input,
    run: (scope) => scope.enter(call).catch((failure: unknown) => answerOfFailure(failure, input.args)),
    reset: () => {},
    close: () => Promise.resolve(undefined),
  };
}

/** What the method returns, as JSON. */
export async function callMethod({ component, method }: AppOperation, args: unknown[]): Promise<Json> {
  return keepingDeepAsText(jsonText(withoutNoResult(await awaitResult(await component.call(method, args)))));
}

function answerOfFailure(failure: unknown, args: unknown[]): HandlerAnswer {
  const status =
    isRecord(failure) && typeof failure.getStatus === 'function' ? Number(failure.getStatus()) : 500;
  const thrown = thrownBody(failure);
  const issues = requestIssues(status, thrown, thrown, [], args);
  return { reply: { status, headers: {}, body: null }, issues, failure };
}
