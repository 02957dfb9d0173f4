import type { Decision, DeliveredGroup } from 'nestjs-plannable';
import { setTimeout } from 'node:timers/promises';

export interface Answer<Body> {
  readonly status: number;
  readonly body: Body;
}

const DELIVERY_TIMEOUT_MS = 30_000;

/** Calls the app over HTTP as one user. */
export class ApiClient {
  constructor(
    private readonly url: string,
    private readonly token: string,
    readonly decisionId?: string,
  ) {}

  /** Opens a decision, and gives a client whose reads and previews belong to it. */
  async decide(): Promise<ApiClient> {
    const { decision_id } = await this.expect<Decision>(200, 'POST', '/decisions');
    return new ApiClient(this.url, this.token, decision_id);
  }

  async send<Body>(method: string, path: string, body?: object): Promise<Answer<Body>> {
    const response = await fetch(new URL(path, this.url), {
      method,
      headers: {
        authorization: `Bearer ${this.token}`,
        ...(this.decisionId && { 'decision-id': this.decisionId }),
        ...(body && { 'content-type': 'application/json' }),
      },
      body: body && JSON.stringify(body),
    });
    return { status: response.status, body: (await response.json()) as Body };
  }

  /** The body of the answer, which must have the given status. */
  async expect<Body>(status: number, method: string, path: string, body?: object): Promise<Body> {
    const answer = await this.send<Body>(method, path, body);
    if (answer.status === status) return answer.body;
    throw new Error(
      `${method} ${path} answered ${answer.status}, not ${status}: ${JSON.stringify(answer.body)}`,
    );
  }

  /** Waits until none of an executed plan's effects is pending. */
  async waitForDelivery(planId: string): Promise<void> {
    const deadline = Date.now() + DELIVERY_TIMEOUT_MS;
    while (Date.now() < deadline) {
      const { effects } = await this.expect<{ effects: DeliveredGroup[] }>(
        200,
        'GET',
        `/plans/${planId}/effects`,
      );
      if (effects.every(({ delivery }) => !delivery?.pending)) return;
      await setTimeout(25);
    }
    throw new Error(`The effects of ${planId} were still pending after ${DELIVERY_TIMEOUT_MS} ms.`);
  }
}
