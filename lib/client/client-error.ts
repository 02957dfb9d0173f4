import { SharedClass } from '../plan/shared-class.js';

export type ClientErrorCode =
  'no_response' | 'request_refused' | 'unexpected_response' | 'outside_base_url' | 'plan_blocked';

interface Details extends ErrorOptions {
  readonly code: ClientErrorCode;
  readonly status?: number;
  readonly body?: unknown;
}

/** A failure that is not one of the library's problems. Those are thrown as `PlanError`. */
@SharedClass('ClientError')
export class ClientError extends Error {
  override readonly name = 'ClientError';
  readonly code: ClientErrorCode;
  /** The answer's status and body, if there was an answer. */
  readonly status: number | undefined;
  readonly body: unknown;

  constructor(message: string, { code, status, body, ...options }: Details) {
    super(message, options);
    this.code = code;
    this.status = status;
    this.body = body;
  }
}
