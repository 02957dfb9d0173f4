import assert from 'node:assert/strict';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { Planner, type Plan } from 'nestjs-plannable';
import { PlanClient } from 'nestjs-plannable/client';
import { startApp, type BenchApp } from './app.js';
import { preview, type Comparison } from './comparisons.js';
import { timeInterleaved, type Side } from './timing.js';
import { oneStatement, type Workload } from './workloads.js';

type Work = () => Promise<unknown>;

const BRIEFLY = { warmUp: 500, measured: 1200 };

/** The same work through another interface, against through plain HTTP. */
function againstHttp(
  open: (app: BenchApp) => Promise<readonly [other: Work, plain: Work]>,
): (workload: Workload) => Comparison {
  return (workload) => ({
    concurrent: false,
    async measure(app) {
      await app.load(workload);
      const [other, plain] = await open(app);
      return timeInterleaved(ready(other), ready(plain), BRIEFLY);
    },
  });
}

function ready(work: Work): Side {
  return () => Promise.resolve(work);
}

function previewing(
  open: (app: BenchApp) => Promise<() => Promise<Plan>> | (() => Promise<Plan>),
): (workload: Workload) => Comparison {
  return againstHttp(async (app) => {
    const ask = await open(app);
    return [async () => assert.ok((await ask()).executable), () => preview(app)];
  });
}

export const planner = previewing(
  ({ nest }) =>
    () =>
      nest.get(Planner).preview('work_method', [], { caller: 'bench' }),
);

export const client = previewing(({ url }) => {
  const plans = new PlanClient({ baseUrl: url });
  return () => plans.preview('POST', '/work');
});

export const mcp = previewing(async ({ url }) => {
  const agent = new Client({ name: 'bench', version: '1' });
  await agent.connect(new StreamableHTTPClientTransport(new URL('/mcp', url)));
  return async () => (await agent.callTool({ name: 'plan_work', arguments: {} })).structuredContent as Plan;
});

/** The review page against the same plan as JSON. */
export const review = againstHttp(async (app) => {
  const { links } = await preview(app);
  const read = (accept: string) => (): Promise<string> => app.client.text('GET', links!.self, { accept });
  return [read('text/html'), read('application/json')];
});

/** A full page of a plan of 100,000 rows against one of a plan of 1,000. */
export const paging: Comparison = againstHttp(async (app) => {
  const secondPage = async (rows: number): Promise<Work> => {
    app.serve(oneStatement(rows));
    const path = (await preview(app, rows)).changes[0]!.next!.replace(/\d+$/, '500');
    return () => app.client.send('GET', path);
  };
  return [await secondPage(100_000), await secondPage(1000)];
})(oneStatement(100_000));

/** Starting and closing the app with the module against without it, once its code is loaded. */
export const startUp: Comparison = {
  concurrent: true,
  measure: ({ database }) =>
    timeInterleaved(
      ready(async () => (await startApp(database)).close()),
      ready(async () => (await startApp(database, [])).close()),
      BRIEFLY,
    ),
};
