import { randomBytes } from 'node:crypto';
import { issue, type Issue } from '../plan/issue.js';
import type { Json } from '../plan/json.js';
import type { Plan, Revision } from '../plan/plan.js';
import { summarize } from '../plan/summary.js';
import { FIRST_ITEMS } from '../store/pages.js';
import { firstPages } from './groups.js';
import type { Admission, Operation } from './operation.js';
import { predict, type Forecast } from './predict.js';
import type { Services } from './services.js';

const DEFAULT_TTL = 5 * 60_000;

export interface PreviewRequest {
  /** What execution will need in order to make the same request again. */
  readonly input: Json;
  /** The same as readable text. A UUID that is found in it was not made up by the handler. */
  readonly text: () => string;
}

/** Predicts what a request would do, and stores the plan unless it is blocked. */
export async function preview(
  services: Services,
  admission: Admission,
  { input, text }: PreviewRequest,
): Promise<Plan> {
  const forecast = await services.database
    .use((connection) => predict(services, connection, admission, input, text))
    .finally(() => admission.close());
  const blocked = forecast.issues.some(({ blocks_execution }) => blocks_execution);
  const id = blocked ? null : newId('plan');
  const plan = present(services, admission.operation, forecast, id);
  if (id) await services.plans.save(id, { plan, caller: admission.caller }, forecast.script);
  return plan;
}

export function newId(prefix: string): string {
  return `${prefix}_${randomBytes(16).toString('hex')}`;
}

function present(
  { plansPath, keyring }: Services,
  operation: Operation,
  forecast: Forecast,
  id: string | null,
): Plan {
  const { script, redactor, assumptions } = forecast;
  const { ttl = DEFAULT_TTL, summary = summarize } = operation.options;
  const self = id && `${plansPath}/${id}`;
  const issues = [...forecast.issues, ...hiddenTables(operation, forecast)];
  const plan: Plan = {
    mode: 'preview',
    plan_id: id,
    operation: operation.name,
    status: id ? 'ready' : 'blocked',
    executable: id !== null,
    expires_at: id && new Date(Date.now() + ttl).toISOString(),
    request_digest: keyring.digest(JSON.stringify([operation.name, script.input])),
    summary: '',
    ...firstPages(script.capture, redactor, 'planned', self),
    validation: issues.map((found) => ({
      ...found,
      path: found.path && redactor.text(found.path),
      message: redactor.text(found.message),
      repair: found.repair && redactor.text(found.repair),
    })),
    assumptions: assumptions.map((assumption) => ({
      ...assumption,
      dependency: redactor.text(assumption.dependency),
      message: redactor.text(assumption.message),
    })),
    isolation: 'serializable',
    policy_version: '1',
    read_revisions: firstRevisions(forecast),
    approval: { required: false, reasons: [] },
    links: self ? { self, execute: `${self}/execute`, manifest: `${self}/manifest` } : null,
  };
  return { ...plan, summary: id ? summary(plan) : summarize(plan) };
}

function hiddenTables({ handler }: Operation, { script }: Forecast): Issue[] {
  const tables = new Map(script.capture.changes.map(({ table }) => [table.name, table.unlisted]));
  return [...tables]
    .filter(([, unlisted]) => unlisted !== null)
    .map(([name, unlisted]) =>
      issue('info', {
        code: 'values_hidden',
        message: `The values of ${name} are hidden.`,
        repair: `To show them, add show: [${unlisted}] to @Plannable on ${handler}.`,
      }),
    );
}

function firstRevisions({ script }: Forecast): Revision[] {
  const revisions = new Map<string, Revision>();
  for (const revision of script.reads.flatMap((read) => read.revisions)) {
    const key = revision.resource.includes('/') ? revision.resource : revision.revision;
    if (revisions.size < FIRST_ITEMS && !revisions.has(key)) revisions.set(key, revision);
  }
  return [...revisions.values()];
}
