import type { ClientBase } from 'pg';
import pgUtils from 'pg/lib/utils.js';
import type { DataSource } from 'typeorm';
import type { SourceRead } from '../plan/capture.js';
import { readConnectionState, revisionOf, type ConnectionState } from '../postgres/connection-state.js';
import { toObjects } from '../postgres/connection.js';
import { classifyStatement, type LiveRead } from '../postgres/live-reads.js';
import type { Result } from '../postgres/pipeline.js';
import type { EffectTargets } from './targets.js';

const AS_TEXT = { getTypeParser: () => (text: string) => text };

type Query = (config: unknown, values?: readonly unknown[]) => unknown;

/** Notes what a request reads while it runs for real, and changes nothing of what it does. */
export class ReadRecorder {
  readonly reads: LiveRead[] = [];
  readonly sources: SourceRead[] = [];
  /** What was read in a way that cannot be checked later. */
  readonly unrecorded: string[] = [];
  readonly #states = new Map<ClientBase, Readonly<{ revision: number; state: ConnectionState }>>();

  constructor(
    readonly dataSource: DataSource,
    readonly targets: EffectTargets,
  ) {}

  get isEmpty(): boolean {
    return this.reads.length + this.sources.length + this.unrecorded.length === 0;
  }

  /** The same client, with its reads noted. `isMain` says that it is of the app's own data source. */
  watch(client: ClientBase, isMain: boolean): ClientBase {
    const query: Query = (config, values) => {
      const kind = typeof config === 'string' ? classifyStatement(config) : 'unrecordable';
      if (kind === 'read') return this.#read(client, config as string, values ?? [], isMain);
      if (kind === 'unrecordable')
        this.unrecorded.push('It reads through a stream, a write or a call with several statements.');
      this.#states.delete(client);
      return (client.query as Query)(config, values);
    };
    return Object.create(client, { query: { value: query } }) as ClientBase;
  }

  async #read(
    client: ClientBase,
    text: string,
    given: readonly unknown[],
    isMain: boolean,
  ): Promise<unknown> {
    const values = given.map((value) => pgUtils.prepareValue(value));
    const at = Date.now();
    const result = (await client.query({ text, values, rowMode: 'array', types: AS_TEXT })) as Result;
    // A query that names no table may have been sent to change a setting.
    if (result.fields.every(({ tableID }) => tableID === 0)) this.#states.delete(client);
    this.reads.push({ text, values, result, at, isMain, state: await this.#stateOf(client) });
    return { ...result, rows: toObjects(result, client) };
  }

  async #stateOf(client: ClientBase): Promise<ConnectionState> {
    const revision = revisionOf(client);
    const known = this.#states.get(client);
    const state = known?.revision === revision ? known.state : await readConnectionState(client);
    this.#states.set(client, { revision, state });
    return state;
  }
}
