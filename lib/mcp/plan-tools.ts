import type { HttpRuntime } from '../http/http-runtime.js';
import { FIRST_ITEMS, PAGE_ITEMS } from '../plan/paging/pages.js';
import type { Execution, Plan } from '../plan/plan.js';
import type { JsonSchema, Properties } from './dto-schema.js';
import { truncatePage, type ToolPage } from './page.js';
import type { RoutePath } from './route-path.js';
import { send } from './send.js';
import { executionText, pageText, planText } from './text.js';
import { assertOnly, invalidArgument, type Arguments, type Tool } from './tool.js';

const LISTS = ['changes', 'effects', 'manifest'];

const PAGING: Properties = {
  list: { type: 'string', enum: LISTS },
  cursor: { type: 'string', description: 'The `next` of a group or of a page. Leave it out to start.' },
  limit: { type: 'integer', minimum: 1, maximum: PAGE_ITEMS, default: FIRST_ITEMS },
};

/** The route of an endpoint under `/plans/:plan_id`, such as `('POST', '/execute')`. */
type PlanEndpoint = (method: string, suffix: string) => RoutePath;

/** The tools that act on a stored plan. */
export function planTools(runtime: HttpRuntime, endpoint: PlanEndpoint): Tool[] {
  const ids = endpoint('GET', '').parameters.map(({ name }) => name);
  const idProperties = Object.fromEntries(ids.map((name) => [name, { type: 'string' }]));
  const schemaWith = (properties: Properties = {}, required: string[] = []): JsonSchema => ({
    type: 'object',
    properties: { ...idProperties, ...properties },
    required: [...ids, ...required],
    additionalProperties: false,
  });

  return [
    {
      name: 'execute_plan',
      description:
        'Do exactly what a ready plan says, once, or nothing. A repeat returns the same result, so a retry is safe.',
      annotations: { readOnlyHint: false, destructiveHint: true, idempotentHint: true },
      inputSchema: schemaWith(),
      async call(input, request) {
        assertOnly(input, ids);
        const url = endpoint('POST', '/execute').fill(input, request);
        const execution = await send<Execution>(runtime, request, { method: 'POST', url });
        return { data: execution, text: executionText(execution) };
      },
    },
    {
      name: 'get_plan',
      description:
        'Read a plan and its present status. One that awaited approval is ready once it is approved.',
      annotations: { readOnlyHint: true },
      inputSchema: schemaWith(),
      async call(input, request) {
        assertOnly(input, ids);
        const url = endpoint('GET', '').fill(input, request);
        const plan = await send<Plan>(runtime, request, { method: 'GET', url });
        return { data: plan, text: planText(plan) };
      },
    },
    {
      name: 'page_plan',
      description: "Read more of a plan's changed rows, its effects, or the manifest of what it read.",
      annotations: { readOnlyHint: true },
      inputSchema: schemaWith(PAGING, ['list']),
      async call(input, request) {
        assertOnly(input, [...ids, ...Object.keys(PAGING)]);
        const { list, cursor, limit } = pagingOf(input);
        const path = endpoint('GET', `/${list}`).fill(input, request);
        const url = `${path}?${new URLSearchParams({ cursor }).toString()}`;
        const whole = await send<ToolPage>(runtime, request, { method: 'GET', url });
        const page = truncatePage(whole, path, cursor, limit);
        return { data: page, text: pageText(page) };
      },
    },
  ];
}

function pagingOf(input: Arguments): { list: string; cursor: string; limit: number } {
  const [list, cursor, limit] = [input.list, input.cursor ?? '', input.limit ?? FIRST_ITEMS];
  if (typeof list !== 'string' || !LISTS.includes(list))
    throw invalidArgument(['list'], `It must be one of: ${LISTS.join(', ')}.`);
  const [, linked = list, bare] =
    typeof cursor === 'string' ? /^(?:.*\/(\w+)\?cursor=)?(.*)$/s.exec(cursor)! : [];
  if (bare === undefined || linked !== list)
    throw invalidArgument(['cursor'], `It must be a next link of the plan's ${list}.`);
  if (typeof limit !== 'number' || !Number.isInteger(limit) || limit < 1 || limit > PAGE_ITEMS)
    throw invalidArgument(['limit'], `It must be a whole number from 1 to ${PAGE_ITEMS}.`);
  return { list, cursor: bare, limit };
}
