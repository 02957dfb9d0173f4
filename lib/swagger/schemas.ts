import type { DeliveredGroup, listChanges, listEffects } from '../lifecycle/stored-plans/listings.js';
import type { Manifest, ManifestRead } from '../lifecycle/stored-plans/manifest.js';
import type { Assumption, Issue } from '../plan/issue.js';
import type { Json } from '../plan/json.js';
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
  type Fields,
  type Schema,
  type SchemaJson,
} from './typed-schema.js';

/** The named schemas, for `components.schemas`. */
export const components: Record<string, SchemaJson> = {};

/** Adds a schema to `components`, and refers to it. The prefix avoids the app's own names, such as `Plan`. */
function named<T>(name: string, { json }: Schema<T>): Schema<T> {
  components[`Plannable${name}`] = json;
  return { json: { $ref: `#/components/schemas/Plannable${name}` } };
}

function namedObject<T>(name: string, fields: Fields<NoInfer<T>>): Schema<T> {
  return named(name, object<T>(fields));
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

const revision = namedObject<Revision>('Revision', { resource: text, revision: text });

const conflict = namedObject<Conflict>('Conflict', {
  resource: text,
  reason: choice('changed', 'appeared', 'disappeared', 'differs', 'too_old'),
  columns: optional(list(text)),
  message: text,
});

const changedRow = namedObject<ChangedRow>('ChangedRow', {
  key: dictionary(value),
  revision: described('The version column, or else a keyed digest. Null for an insert.', nullable(text)),
  before: nullable(dictionary(value)),
  after: nullable(dictionary(value)),
});

const changeGroup = namedObject<ChangeGroup>('ChangeGroup', {
  table: text,
  action: choice('insert', 'update', 'delete'),
  soft_delete: optional(onlyTrue),
  cause: either(
    object<Extract<Cause, { type: 'direct' }>>({ type: choice('direct') }),
    object<Extract<Cause, { type: 'cascade' }>>({ type: choice('cascade'), from: text }),
    object<Extract<Cause, { type: 'trigger' }>>({ type: choice('trigger'), name: text, from: text }),
  ),
  count: described('Exact, however few rows are listed.', count),
  columns: list(text),
  rows: list(changedRow),
  next,
});

const effectFields = {
  type: text,
  kind: choice('deferred', 'inline', 'derived'),
  cause: nullable(text),
  irreversible: flag,
  count: described('Exact, however few items are listed.', count),
  items: list(value),
  next,
};

const effectGroup = namedObject<EffectGroup>('EffectGroup', effectFields);

type Delivery = NonNullable<DeliveredGroup['delivery']>;

const deliveredGroup = namedObject<DeliveredGroup>('DeliveredGroup', {
  ...effectFields,
  delivery: optional(object<Delivery>({ pending: count, delivered: count, skipped: count, dead: count })),
  states: optional(list(choice('pending', 'delivered', 'skipped', 'dead'))),
});

const issue = namedObject<Issue>('Issue', {
  severity: choice('error', 'warning', 'info'),
  code: text,
  path: described('A JSON Pointer into the request, when one field is at fault.', nullable(text)),
  message: text,
  blocks_execution: flag,
  repair: nullable(text),
  details: optional(
    anything<Json>("The app's own error body, without credentials, and shortened if it is long."),
  ),
});

const assumption = namedObject<Assumption>('Assumption', { dependency: text, message: text, required: flag });

const planOutline = {
  plan_id: described('Null in a blocked plan, which is not stored.', nullable(text)),
  operation: text,
  status: named(
    'PlanStatus',
    choice('ready', 'blocked', 'awaiting_approval', 'executed', 'stale', 'expired', 'revoked', 'failed'),
  ),
  summary: text,
  expires_at: nullable(instant),
  approval: namedObject<Plan['approval']>('Approval', {
    required: flag,
    reasons: list(text),
    approved_by: optional(text),
    approved_at: optional(instant),
  }),
  links: nullable(
    object<NonNullable<Plan['links']>>({ self: text, execute: text, manifest: optional(text) }),
  ),
};

export const plan = namedObject<Plan>('Plan', {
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
});

export const planListing = namedObject<PlanListing>('PlanListing', {
  plans: list(object<PlanListing['plans'][number]>(planOutline)),
  next,
});

export const execution = namedObject<Execution>('Execution', {
  mode: choice('execute'),
  plan_id: text,
  execution_id: text,
  replayed: described('True on a repeat, which gets the same execution.', flag),
  result: object<Reply>({
    status: count,
    headers: dictionary(either(text, list(text))),
    body: anything(
      'The handler\'s answer. `{ "$base64": text }` if binary, `{ "$json": text }` if very deep, `{ "$erased": true }` once erased.',
    ),
  }),
  changes: list(changeGroup),
  effects: list(effectGroup),
});

type ChangeList = ReturnType<typeof listChanges>;
const changeList = namedObject<ChangeList>('ChangeList', { changes: list(changeGroup), next: onlyNull });
export const changesPage = either(changeList, changeGroup);

type EffectList = Awaited<ReturnType<typeof listEffects>>;
const effectList = namedObject<EffectList>('EffectList', { effects: list(deliveredGroup), next: onlyNull });
export const effectsPage = either(effectList, deliveredGroup);

const attempt = namedObject<Attempt>('Attempt', {
  at: instant,
  checks: list(
    object<Attempt['checks'][number]>({
      check: choice('guards', 'locks', 'authorization', 'policy', 'inputs', 'outcome'),
      passed: flag,
    }),
  ),
  outcome: described("`committed`, `retried`, `refused` by the app, or a problem's code.", text),
  conflicts: list(conflict),
});

const read = namedObject<ManifestRead>('ManifestRead', {
  source: text,
  statement: nullable(text),
  tables: list(text),
  checked_by: choice('digest', 'version', 'age', 'outcome'),
  digest: nullable(text),
  version: nullable(text),
  revisions: list(revision),
  locks: flag,
  read_at: instant,
});

export const manifest = namedObject<Manifest>('Manifest', {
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
});

export const decision = namedObject<Decision>('Decision', {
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
});

type IsolationWithAge = Readonly<{ class: IsolationClass; maxAge?: number }>;
type DecisionRequest = {
  isolation?: IsolationClass | IsolationWithAge;
  reserve?: readonly string[];
  lease?: number;
};

const isolationWithAge = object<IsolationWithAge>({
  class: isolation,
  maxAge: optional(described('In milliseconds. `bounded-staleness` needs it.', number)),
});

export const decisionRequest = namedObject<DecisionRequest>('DecisionRequest', {
  isolation: optional(either(isolation, isolationWithAge)),
  reserve: optional(described('The names of locks to reserve.', list(text))),
  lease: optional(described('How long they are reserved, in milliseconds.', number)),
});

export const problemDetails = namedObject<Problem>('Problem', {
  type: text,
  title: text,
  status: count,
  code: choice(...PROBLEM_CODES),
  detail: text,
  repair: text,
  conflicts: optional(list(conflict)),
  retry_after: optional(count),
});
