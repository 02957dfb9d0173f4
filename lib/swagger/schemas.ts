import type { DeliveredGroup, listChanges, listEffects } from '../lifecycle/stored-plans/listings.js';
import type { Manifest, ManifestRead } from '../lifecycle/stored-plans/manifest.js';
import type { Assumption, Issue } from '../plan/issue.js';
import type {
  Attempt,
  Cause,
  ChangedRow,
  ChangeGroup,
  Decision,
  EffectGroup,
  Execution,
  IsolationClass,
  Plan,
  PlanListing,
  Reply,
  Revision,
  Value,
} from '../plan/plan.js';
import { PROBLEM_CODES, type Conflict, type Problem } from '../plan/problem.js';
import {
  anything,
  choice,
  count,
  described,
  dictionary,
  either,
  flag,
  instant,
  list,
  nullable,
  number,
  object,
  onlyNull,
  onlyTrue,
  optional,
  text,
  type Schema,
  type SchemaJson,
} from './typed-schema.js';

/** The named schemas, for `components.schemas`. */
export const components: Record<string, SchemaJson> = {};

/** The prefix keeps clear of the app's own names, among which `Plan` is common. */
function named<T>(name: string, { json }: Schema<T>): Schema<T> {
  components[`Plannable${name}`] = json;
  return { json: { $ref: `#/components/schemas/Plannable${name}` } };
}

const next = described('The path of the next page, or null on the last.', nullable(text));

const value = named(
  'Value',
  anything<Value>(
    'JSON that loses nothing, or a marker: `{ "$unknown": label }` for what only execution decides, ' +
      '`{ "$hidden": true }` for what is not shown, `{ "$json": text }` for a document as text.',
  ),
);

const isolation: Schema<IsolationClass> = named(
  'Isolation',
  choice('bounded-staleness', 'snapshot', 'serializable', 'coordinated'),
);

const revision = named('Revision', object<Revision>({ resource: text, revision: text }));

const conflict = named(
  'Conflict',
  object<Conflict>({
    resource: text,
    reason: choice('changed', 'appeared', 'disappeared', 'differs', 'too_old'),
    columns: optional(list(text)),
    message: text,
  }),
);

const changedRow = named(
  'ChangedRow',
  object<ChangedRow>({
    key: dictionary(value),
    revision: described('The version column, or else a keyed digest. Null for an insert.', nullable(text)),
    before: nullable(dictionary(value)),
    after: nullable(dictionary(value)),
  }),
);

const changeGroup = named(
  'ChangeGroup',
  object<ChangeGroup>({
    table: text,
    action: choice('insert', 'update', 'delete'),
    soft_delete: optional(onlyTrue),
    cause: either(
      object<Extract<Cause, { type: 'direct' }>>({ type: choice('direct') }),
      object<Extract<Cause, { type: 'cascade' }>>({ type: choice('cascade'), from: text }),
    ),
    count: described('Exact, however few rows are listed.', count),
    columns: list(text),
    rows: list(changedRow),
    next,
  }),
);

const effectFields = {
  type: text,
  kind: choice('deferred', 'inline', 'derived'),
  cause: nullable(text),
  irreversible: flag,
  count: described('Exact, however few items are listed.', count),
  items: list(value),
  next,
};

const effectGroup = named('EffectGroup', object<EffectGroup>(effectFields));

const deliveredGroup = named(
  'DeliveredGroup',
  object<DeliveredGroup>({
    ...effectFields,
    delivery: optional(
      object<NonNullable<DeliveredGroup['delivery']>>({
        pending: count,
        delivered: count,
        skipped: count,
        dead: count,
      }),
    ),
    states: optional(list(choice('pending', 'delivered', 'skipped', 'dead'))),
  }),
);

const issue = named(
  'Issue',
  object<Issue>({
    severity: choice('error', 'warning', 'info'),
    code: text,
    path: described('A JSON Pointer into the request, when one field is at fault.', nullable(text)),
    message: text,
    blocks_execution: flag,
    repair: nullable(text),
  }),
);

const assumption = named(
  'Assumption',
  object<Assumption>({ dependency: text, message: text, required: flag }),
);

const planOutline = {
  plan_id: described('Null in a blocked plan, which is not stored.', nullable(text)),
  operation: text,
  status: named(
    'PlanStatus',
    choice('ready', 'blocked', 'awaiting_approval', 'executed', 'stale', 'expired', 'revoked', 'failed'),
  ),
  summary: text,
  expires_at: nullable(instant),
  approval: named(
    'Approval',
    object<Plan['approval']>({
      required: flag,
      reasons: list(text),
      approved_by: optional(text),
      approved_at: optional(instant),
    }),
  ),
  links: nullable(object<NonNullable<Plan['links']>>({ self: text, execute: text, manifest: text })),
};

export const plan = named(
  'Plan',
  object<Plan>({
    mode: choice('preview'),
    ...planOutline,
    executable: described('Whether `status` is `ready`.', flag),
    request_digest: text,
    changes: list(changeGroup),
    effects: list(effectGroup),
    validation: list(issue),
    assumptions: list(assumption),
    isolation,
    policy_version: text,
    read_revisions: list(revision),
  }),
);

export const planListing = named(
  'PlanListing',
  object<PlanListing>({ plans: list(object<PlanListing['plans'][number]>(planOutline)), next }),
);

export const execution = named(
  'Execution',
  object<Execution>({
    mode: choice('execute'),
    plan_id: text,
    execution_id: text,
    replayed: described('True on a repeat, which gets the same execution.', flag),
    result: object<Reply>({
      status: count,
      headers: dictionary(either(text, list(text))),
      body: anything(
        'The handler\'s answer. `{ "$base64": text }` if binary, `{ "$erased": true }` once erased.',
      ),
    }),
    changes: list(changeGroup),
    effects: list(effectGroup),
  }),
);

export const changesPage = either(
  named('ChangeList', object<ReturnType<typeof listChanges>>({ changes: list(changeGroup), next: onlyNull })),
  changeGroup,
);

export const effectsPage = either(
  named(
    'EffectList',
    object<Awaited<ReturnType<typeof listEffects>>>({ effects: list(deliveredGroup), next: onlyNull }),
  ),
  deliveredGroup,
);

const attempt = named(
  'Attempt',
  object<Attempt>({
    at: instant,
    checks: list(
      object<Attempt['checks'][number]>({
        check: choice('guards', 'locks', 'authorization', 'policy', 'inputs', 'outcome'),
        passed: flag,
      }),
    ),
    outcome: described("`committed`, `retried`, `refused` by the app, or a problem's code.", text),
    conflicts: list(conflict),
  }),
);

const read = named(
  'ManifestRead',
  object<ManifestRead>({
    source: text,
    statement: nullable(text),
    tables: list(text),
    checked_by: choice('digest', 'version', 'age', 'outcome'),
    digest: nullable(text),
    version: nullable(text),
    revisions: list(revision),
    locks: flag,
    read_at: instant,
  }),
);

export const manifest = named(
  'Manifest',
  object<Manifest>({
    plan_id: text,
    decision_id: nullable(text),
    isolation,
    max_age: nullable(number),
    policy_version: text,
    locks: list(text),
    history: list(attempt),
    count,
    reads: list(read),
    next,
  }),
);

export const decision = named(
  'Decision',
  object<Decision>({
    decision_id: text,
    status: choice('open', 'aborted', 'expired'),
    isolation,
    max_age: nullable(number),
    reserved: list(text),
    lease_expires_at: nullable(instant),
    expires_at: instant,
    read_count: count,
    read_revisions: list(revision),
    conflicts: list(conflict),
    covers: text,
  }),
);

interface Bounds {
  readonly class: IsolationClass;
  readonly maxAge?: number;
}

export const decisionRequest = named(
  'DecisionRequest',
  object<{ isolation?: IsolationClass | Bounds; reserve?: readonly string[]; lease?: number }>({
    isolation: optional(
      either(
        isolation,
        object<Bounds>({
          class: isolation,
          maxAge: optional(described('In milliseconds. `bounded-staleness` needs it.', number)),
        }),
      ),
    ),
    reserve: optional(described('The names of locks to reserve.', list(text))),
    lease: optional(described('How long they are reserved, in milliseconds.', number)),
  }),
);

export const problem = named(
  'Problem',
  object<Problem>({
    type: text,
    title: text,
    status: count,
    code: choice(...PROBLEM_CODES),
    detail: text,
    repair: text,
    conflicts: optional(list(conflict)),
    retry_after: optional(count),
  }),
);
