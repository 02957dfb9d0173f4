import { once } from 'node:events';
import { Agent, type IncomingMessage, type OutgoingHttpHeaders, request } from 'node:http';
import { text } from 'node:stream/consumers';

/** JSON over kept-alive connections. `fetch` costs more, and a cost on both sides pulls every ratio towards 1. */
export class Client {
  /** With a timeout, the agent drops an idle connection before the server does, and so never sends on a closing one. */
  readonly #agent = new Agent({ keepAlive: true, timeout: 60_000 });

  constructor(private readonly url: string) {}

  /** Throws on any status but 200, so that a failure is never timed as a success. */
  async text(method: 'GET' | 'POST', path: string, headers: OutgoingHttpHeaders = {}): Promise<string> {
    const sent = request(this.url + path, { method, headers, agent: this.#agent }).end();
    const [response] = (await once(sent, 'response')) as [IncomingMessage];
    const body = await text(response);
    if (response.statusCode !== 200)
      throw new Error(`${method} ${path} answered ${response.statusCode}: ${body}`);
    return body;
  }

  async send<Body>(method: 'GET' | 'POST', path: string): Promise<Body> {
    return JSON.parse(await this.text(method, path)) as Body;
  }

  close(): void {
    this.#agent.destroy();
  }
}
