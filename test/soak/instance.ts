import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import type { Proxy } from './proxy.js';

/** An app process, behind a proxy of its own so that its connections are cut only once it has started. */
export class Instance {
  /** Undefined while it is down. */
  url: string | undefined;
  #child: ChildProcess | undefined;

  constructor(
    readonly proxy: Proxy,
    private readonly receiverUrl: string,
    private readonly run: AbortController,
  ) {}

  async start(): Promise<void> {
    const { signal } = this.run;
    signal.throwIfAborted();
    this.proxy.faulty = false;
    const env = { ...process.env, DATABASE_URL: this.proxy.url, RECEIVER_URL: this.receiverUrl };
    const child = (this.#child = fork(new URL('app.js', import.meta.url), { env }));
    child.on('exit', (code, cause) => {
      if (!child.killed) this.run.abort(new Error(`An app process ended by itself (${code ?? cause}).`));
    });
    [this.url] = (await once(child, 'message', { signal })) as [string];
    this.proxy.faulty = true;
  }

  async kill(): Promise<void> {
    this.url = undefined;
    if (this.#child?.kill('SIGKILL')) await once(this.#child, 'exit');
  }
}
