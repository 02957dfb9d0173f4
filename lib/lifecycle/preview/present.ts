import { reasonsOf } from '../../plan/approval-rules.js';
import type { Capture } from '../../plan/capture.js';
import { issue, type Issue } from '../../plan/issue.js';
import { firstPages } from '../../plan/paging/first-pages.js';
import type { Plan } from '../../plan/plan.js';
import { summarize } from '../../plan/render/summary.js';
import { partsOf } from '../combined-operation.js';
import type { Operation } from '../operation.js';
import { firstRevisions } from '../revisions.js';
import type { Services } from '../services.js';
import type { PreviewResult } from './preview-result.js';

const DEFAULT_TTL = 5 * 60_000;
const APPROVAL_TTL = 60 * 60_000;

/** Makes the redacted plan that the caller sees. A blocked plan has no id. */
export function present(
  { plansPath, policy }: Services,
  operation: Operation,
  result: PreviewResult,
  id: string | null,
  requestDigest: string,
): Plan {
  const { inputs, redactor, assumptions } = result;
  const { summary = summarize, anonymous } = operation.options;
  const expiry = (usual: number): string => {
    const ttl = Math.min(...partsOf(operation).map(({ options }) => options.ttl ?? usual));
    return new Date(Date.now() + ttl).toISOString();
  };
  const self = id && `${plansPath}/${id}`;
  const issues = [...result.issues, ...hiddenTables(operation, result)];
  const plan: Plan = {
    mode: 'preview',
    plan_id: id,
    operation: operation.name,
    status: id ? 'ready' : 'blocked',
    executable: id !== null,
    expires_at: id && expiry(DEFAULT_TTL),
    request_digest: requestDigest,
    summary: '',
    ...firstPages(inputs.capture, redactor, 'planned', self),
    validation: issues.map((found) => ({
      ...found,
      path: found.path && redactor.text(found.path),
      message: redactor.text(found.message),
      repair: found.repair && redactor.text(found.repair),
      ...(found.details !== undefined && { details: redactor.json(found.details) }),
    })),
    assumptions: assumptions.map((assumption) => ({
      ...assumption,
      dependency: redactor.text(assumption.dependency),
      message: redactor.text(assumption.message),
    })),
    isolation: inputs.isolation.class,
    policy_version: policy.version,
    // Like the manifest, these would tell a stranger which rows the handler found.
    read_revisions: anonymous ? [] : firstRevisions(inputs),
    approval: { required: false, reasons: [] },
    links: self
      ? { self, execute: `${self}/execute`, ...(!anonymous && { manifest: `${self}/manifest` }) }
      : null,
  };
  if (!id) return { ...plan, summary: summarize(plan) };
  // A plan leaves out rows that are very wide. The app's approval rule and summary must see those too.
  const uncut = (part: Partial<Capture>): Pick<Plan, 'changes' | 'effects'> =>
    firstPages({ ...inputs.capture, ...part }, redactor, 'planned', self, Infinity);
  const { effects } = result.approvalSubjects.length > 0 ? uncut({ changes: [] }) : plan;
  const given = result.approvalSubjects.flatMap(({ operation: { name, options }, changes }) =>
    reasonsOf(options.approval!, { ...plan, operation: name, ...uncut({ changes, effects: [] }), effects }),
  );
  const reasons = [...new Set(given)];
  const awaiting = {
    status: 'awaiting_approval',
    executable: false,
    expires_at: expiry(APPROVAL_TTL),
    approval: { required: true, reasons },
  } as const;
  const decided = reasons.length > 0 ? { ...plan, ...awaiting } : plan;
  return { ...decided, summary: summary({ ...decided, ...(summary !== summarize && uncut({})) }) };
}

function hiddenTables({ handler }: Operation, { inputs }: PreviewResult): Issue[] {
  const tables = new Map(inputs.capture.changes.map(({ table }) => [table.name, table.unlisted]));
  return [...tables]
    .filter(([, unlisted]) => unlisted !== null)
    .map(([name, unlisted]) =>
      issue('info', {
        code: 'values_hidden',
        message: `The values of ${name} are hidden.`,
        repair: `To show them, add show: [${unlisted}] to @Plannable on ${handler}, or to PlannableModule's options for every operation.`,
      }),
    );
}
