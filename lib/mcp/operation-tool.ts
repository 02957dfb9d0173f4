import type { HttpRuntime } from '../http/http-runtime.js';
import type { AppOperation } from '../nest/discovery/operations.js';
import { isRecord } from '../plan/json.js';
import { assertShallowBody } from '../plan/nesting.js';
import type { Plan } from '../plan/plan.js';
import { refusal, type PlanError } from '../plan/problem.js';
import { inputSchema } from './input-schema.js';
import type { RoutePath } from './route-path.js';
import { send } from './send.js';
import { planText } from './text.js';
import { assertOnly, invalidArgument, objectAt, type Tool } from './tool.js';

const LONGEST_QUERY = 100_000;

/** The tool `plan_<operation>`, which previews by sending `VERB <route>/plan`. */
export function operationTool(
  runtime: HttpRuntime,
  operation: AppOperation,
  route: RoutePath,
  headers: Readonly<Record<string, string>>,
): Tool {
  const { method, pattern, parameters } = route;
  const parameterNames = parameters.map(({ name }) => name);
  return {
    name: `plan_${operation.name.replaceAll(/[^\w-]/g, '_')}`,
    description:
      `Preview ${operation.name} (${method} ${pattern}). It changes nothing, and returns a plan for execute_plan. ` +
      "A blocker's path is a JSON Pointer into body, or into query for a field that is there." +
      (operation.options.approval ? " The plan may need a person's approval." : ''),
    annotations: { readOnlyHint: true },
    inputSchema: inputSchema(operation, parameters),
    async call(input, request) {
      assertOnly(input, ['params', 'query', 'body']);
      for (const part of Object.values(input)) assertShallowBody(part, runtime.services.limits);
      const params = objectAt(input, 'params');
      assertOnly(params, parameterNames, ['params']);
      const query = queryString(objectAt(input, 'query'));
      const url = `${route.fill(params, request, ['params']).replace(/\/$/, '')}/plan${query && `?${query}`}`;
      // If the app did not recognise this URL as a preview, it would run the request as a real call.
      if (!('url' in (runtime.routes.planRequestOf(method, url) ?? {}))) throw misrouted(operation);

      const plan = await send<Plan>(runtime, request, { method, url, headers, body: input.body });
      if (plan.operation !== operation.name) throw misrouted(operation);
      return { data: plan, text: planText(plan) };
    },
  };
}

/** The length is checked before the pairs are joined, since a list repeats its name for each item. */
function queryString(query: object): string {
  const pairs = Object.entries(query).flatMap(([name, value]) => queryPairs(name, value));
  if (pairs.reduce((length, [name, value]) => length + name.length + value.length, 0) > LONGEST_QUERY)
    throw invalidArgument(['query'], `It must come to at most ${LONGEST_QUERY} characters.`);
  return new URLSearchParams(pairs).toString();
}

/** Encodes a query value. A list repeats its name (`a=1&a=2`), and an object has its keys in brackets (`a[b]=1`). */
function queryPairs(name: string, value: unknown): [string, string][] {
  if (Array.isArray(value)) {
    // An empty list is sent as an empty value, for the app to validate. Leaving it out would remove the filter.
    if (value.length === 0) return [[name, '']];
    return value.flatMap((item, at) => queryPairs(typeof item === 'object' ? `${name}[${at}]` : name, item));
  }
  if (isRecord(value))
    return Object.entries(value).flatMap(([key, item]) => queryPairs(`${name}[${key}]`, item));
  return value === null ? [] : [[name, `${value as string | number | boolean}`]];
}

function misrouted({ name }: AppOperation): PlanError {
  return refusal(
    'operation_not_found',
    `The app does not route this request to ${name}. Nothing was changed.`,
    'Check the values in params, and that the MCP request has the host and headers that the route needs.',
  );
}
