import { setTimeout as sleep } from 'node:timers/promises';
import type { Answer, Story, Transfer } from './checker.js';
import type { Instance } from './instance.js';
import type { Random } from './random.js';
import type { Tally } from './tally.js';

export const ACCOUNTS = 100;

type Reply = Readonly<{ http: number; body: Answer & { plan_id?: string; executable?: boolean } }>;

/** Plans one transfer and executes it: sometimes several times at once, against a revoke, or giving up halfway. */
export class Caller {
  constructor(
    private readonly instances: readonly Instance[],
    private readonly random: Random,
    private readonly tally: Tally,
    private readonly signal: AbortSignal,
  ) {}

  async transfer(id: number): Promise<Story> {
    const { random, tally } = this;
    const from = this.#below(ACCOUNTS);
    const transfer: Transfer = {
      id,
      from,
      to: (from + 1 + this.#below(ACCOUNTS - 1)) % ACCOUNTS,
      amount: 1 + this.#below(1000),
      settled: random() < 0.5,
      charged: random() < 0.4,
    };
    const [copies, revokes, repeats] = [
      random() < 0.4 ? 2 + this.#below(2) : 1,
      random() < 0.15,
      random() < 0.2,
    ];

    const preview = await this.#send('POST', '/transfers/plan', transfer);
    const planId = preview?.body.plan_id;
    tally.add(planId ? 'plans' : `previews without a plan: ${preview?.http ?? 'no answer'}`);
    if (!planId) return { transfer, answers: [] };

    if (copies > 1 || repeats) tally.add('plans executed in duplicate');
    const racers = Array.from({ length: copies }, () => this.#execute(planId));
    const answers = await Promise.all(revokes ? [...racers, this.#revoke(planId)] : racers);
    if (repeats) answers.push(await this.#execute(planId));
    return { transfer, planId, answers: answers.filter((answer) => answer !== undefined) };
  }

  async #execute(planId: string): Promise<Answer | undefined> {
    for (let tries = 0; tries < 5; tries++) {
      const reply = await this.#send('POST', `/plans/${planId}/execute`);
      if (reply) {
        const { execution_id, replayed, code } = reply.body;
        this.tally.add('executes answered');
        this.tally.add(
          `executes answered: ${code ?? (execution_id ? (replayed ? 'replayed' : 'done') : reply.http)}`,
        );
        if (reply.http < 500) return { execution_id, replayed, code };
      } else this.tally.add('executes unanswered');
      if (this.random() < 0.25) break;
    }
    return undefined;
  }

  async #revoke(planId: string): Promise<Answer | undefined> {
    await sleep(this.random() ** 2 * 100);
    const reply = await this.#send('DELETE', `/plans/${planId}`);
    if (!reply || reply.http >= 500) return undefined;
    const code = reply.body.code ?? `plan_${reply.body.status}`;
    this.tally.add(`revokes answered: ${code}`);
    return { code };
  }

  /** Undefined if the instance died first. A request that hangs fails the run. */
  async #send(method: string, path: string, body?: object): Promise<Reply | undefined> {
    this.signal.throwIfAborted();
    const urls = this.instances.flatMap(({ url }) => url ?? []);
    const patience = AbortSignal.timeout(120_000);
    try {
      const response = await fetch(`${urls[this.#below(urls.length)]}${path}`, {
        method,
        signal: patience,
        ...(body && { headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) }),
      });
      return { http: response.status, body: (await response.json()) as Reply['body'] };
    } catch {
      if (patience.aborted) throw new Error(`${method} ${path} was not answered in two minutes.`);
      return undefined;
    }
  }

  #below(limit: number): number {
    return Math.floor(this.random() * limit);
  }
}
