import { NAME_SEPARATOR } from '../lifecycle/combined-operation.js';
import type { PlannableOptions } from '../lifecycle/operation.js';
import { ISOLATION_FORMS } from '../lifecycle/policy.js';
import { DEFAULT_RETENTION } from '../lifecycle/stored-plans/sweeper.js';
import { DEFAULT_DELIVERY } from '../outbox/delivery-options.js';
import { DEFAULT_CAPACITY } from '../plan/capacity.js';
import { isIsolation } from '../plan/isolation.js';
import { isRecord } from '../plan/json.js';
import { DEFAULT_LIMITS } from '../plan/limits.js';
import { MAX_DEPTH } from '../plan/nesting.js';
import { DEFAULT_QUOTA } from '../plan/quota.js';
import type { PlannableModuleOptions } from './options.js';

const SECRET_LENGTH = 32;
const LONGEST_TIMER = 2 ** 31 - 1;
const CENTURY = 36_525 * 86_400_000;

const VISIBILITY_LISTS = ['show', 'volatile', 'ignoreReads'] as const;

type Keys<Options> = Record<keyof Options, true>;

const MODULE_KEYS: Keys<PlannableModuleOptions> = {
  secret: true,
  caller: true,
  guards: true,
  show: true,
  volatile: true,
  ignoreReads: true,
  effects: true,
  classes: true,
  triggers: true,
  allowHosts: true,
  allowPaths: true,
  sharedState: true,
  replayHeaders: true,
  basePath: true,
  dataSource: true,
  limits: true,
  capacity: true,
  quota: true,
  delivery: true,
  retention: true,
  policy: true,
  canApprove: true,
  canReserve: true,
  prepare: true,
};

const OPERATION_KEYS: Keys<PlannableOptions> = {
  operation: true,
  anonymous: true,
  show: true,
  volatile: true,
  ignoreReads: true,
  ttl: true,
  summary: true,
  isolation: true,
  authorize: true,
  approval: true,
  direct: true,
};

export function validateModuleOptions(options: PlannableModuleOptions): void {
  if (!isRecord(options))
    throw new Error('PlannableModule needs options. Pass, or return from useFactory, { secret, caller }.');
  assertSecrets([options.secret].flat());
  for (const name of [
    ...VISIBILITY_LISTS,
    'guards',
    'effects',
    'classes',
    'allowHosts',
    'allowPaths',
    'sharedState',
    'replayHeaders',
  ] as const)
    assertList(name, options[name], "PlannableModule's ");
  if (typeof options.caller !== 'function') {
    throw new Error("PlannableModule's caller option is missing. Add caller: (request) => request.user?.id.");
  }
  const credential = options.replayHeaders?.find((name) => /^((proxy-)?authorization|cookie)$/i.test(name));
  if (credential) {
    throw new Error(
      `Remove "${credential}" from replayHeaders. Credentials are never stored: execute uses those of its own request.`,
    );
  }
  if (options.policy && typeof options.policy.version !== 'string')
    throw new Error("PlannableModule's policy needs a version, such as version: '2027-01'.");
  assertKnown('PlannableModule', options, MODULE_KEYS);
  for (const [name, known] of [
    ['limits', DEFAULT_LIMITS],
    ['capacity', DEFAULT_CAPACITY],
    ['quota', DEFAULT_QUOTA],
    ['delivery', DEFAULT_DELIVERY],
    ['retention', DEFAULT_RETENTION],
  ] as const) {
    assertKnown(name, options[name] ?? {}, known);
    for (const [key, value] of Object.entries(options[name] ?? {}))
      assertPositive(`${name}.${key}`, value, /bytes|memory|After/.test(key) ? Infinity : LONGEST_TIMER);
  }
  assertPositive('limits.depth', options.limits?.depth, MAX_DEPTH);
}

export function validateOperationOptions(options: PlannableOptions): void {
  assertKnown('@Plannable', options, OPERATION_KEYS);
  for (const name of VISIBILITY_LISTS) assertList(name, options[name]);
  if (options.anonymous !== undefined && typeof options.anonymous !== 'boolean')
    throw new Error('anonymous must be true or false.');
  if (options.operation?.includes(NAME_SEPARATOR))
    throw new Error(
      `operation cannot contain "${NAME_SEPARATOR}", which joins the names in a plan of several.`,
    );
  if (options.isolation !== undefined && !isIsolation(options.isolation))
    throw new Error(`isolation must be ${ISOLATION_FORMS}.`);
  if (options.authorize !== undefined && typeof options.authorize !== 'function')
    throw new Error('authorize must be a function of the caller and the input.');
  if (options.approval !== undefined && typeof options.approval !== 'function')
    throw new Error('approval must be a function of the plan. For every plan, use approval: () => true.');
  assertPositive('ttl', options.ttl, CENTURY);
  if (options.summary !== undefined && typeof options.summary !== 'function')
    throw new Error("summary must be a function, such as (plan) => 'Removes the members'.");
}

function assertSecrets(secrets: readonly unknown[]): void {
  const at = secrets.findIndex((secret) => typeof secret !== 'string' || secret.length < SECRET_LENGTH);
  if (at < 0 && secrets.length > 0) return;
  throw new Error(
    `PlannableModule's secret${secrets.length > 1 ? `[${at}]` : ''} is ${secrets[at] ? 'too short' : 'missing'}: it must be a string of at least ${SECRET_LENGTH} characters. ` +
      'Make one with "openssl rand -base64 32", and pass it as secret: process.env.PLAN_SECRET.',
  );
}

function assertList(name: string, list: unknown = [], owner = ''): void {
  if (!Array.isArray(list)) throw new Error(`${owner}${name} must be an array: ${name}: [...].`);
  if (list.includes(undefined)) {
    throw new Error(
      `${owner}${name}[${list.indexOf(undefined)}] is undefined. Look for a circular import, or remove it.`,
    );
  }
}

/** An option that is silently ignored could be one that someone relies on for safety. */
function assertKnown(owner: string, options: object, known: object): void {
  const unknown = Object.keys(options).find((key) => !Object.hasOwn(known, key));
  if (unknown)
    throw new Error(`${owner} has no option "${unknown}". Use one of: ${Object.keys(known).join(', ')}.`);
}

function assertPositive(name: string, value: unknown, max: number): void {
  if (value === undefined || (Number.isInteger(value) && (value as number) > 0 && (value as number) <= max))
    return;
  throw new Error(
    `${name} must be a whole number from 1${max === Infinity ? ' up' : ` to ${max}`}, and is ${JSON.stringify(value)}.`,
  );
}
