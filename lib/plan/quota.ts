import { PlanError, problem } from './problem.js';

/** Whom plans and guesses are counted against: a caller or, on a public route, the client's address. */
export type QuotaOwner = string | Readonly<{ address: string }>;

/** How much one caller may have in the store, over all instances. */
export interface Quota {
  /** Open plans: those that have no outcome and have not expired. Default 50,000. */
  readonly plans: number;
  /** Bytes of stored plans that have not been executed. A caller that has none may store any one plan. Default 1 GB. */
  readonly bytes: number;
}

export const DEFAULT_QUOTA: Quota = { plans: 50_000, bytes: 2 ** 30 };

/** `seconds` is how long it takes for some of the quota to come free, if the caller does nothing. */
export function quotaExceeded(quota: Quota, name: keyof Quota, seconds: number): PlanError {
  const limit = quota[name].toLocaleString('en-US');
  const [detail, action] =
    name === 'plans'
      ? [`This caller may have ${limit} open plans, and has that many.`, 'Execute or revoke some of them']
      : [
          `This caller's plans that were not executed may take ${limit} bytes, and this one does not fit. A revoked or expired plan counts until it is deleted.`,
          'Execute the plans that are wanted, narrow the request',
        ];
  const repair = `${action}, or wait ${seconds} seconds. To allow more, raise quota.${name} in PlannableModule's options.`;
  const refused = problem('quota_exceeded', `${detail} Nothing was stored.`, repair);
  return new PlanError({ ...refused, retry_after: seconds });
}
