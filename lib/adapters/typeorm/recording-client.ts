import type { ClientBase } from 'pg';
import { entryOf } from '../../plan/multimap.js';
import { classifyStatement } from '../../postgres/reads/live-reads.js';
import {
  readConnectionState,
  revisionOf,
  type ConnectionState,
} from '../../postgres/session/connection-state.js';
import { toObjects } from '../../postgres/wire/connection.js';
import { toParameters } from '../../postgres/wire/parameters.js';
import { answerAsPg, asQuery, type PgQuery } from '../../postgres/wire/pg-queries.js';
import type { Result } from '../../postgres/wire/pipeline.js';
import type { ReadRecorder } from '../../scope/read-recorder.js';
import type { DriverResult } from '../other-database.js';

const AS_TEXT = { getTypeParser: () => (text: string) => text };

type QueryMethod = (config: string | PgQuery, ...rest: unknown[]) => unknown;

/** A connection's state as a recorder last read it, good until the connection's revision changes. */
type KnownState = Readonly<{ revision: number; state: ConnectionState }>;

const knownStates = new WeakMap<ReadRecorder, Map<ClientBase, KnownState>>();

/** The same client, with its reads noted in the recorder. `isMain` says that it is of the app's own data source. */
export function recordingClient(recorder: ReadRecorder, real: unknown, isMain: boolean): unknown {
  const client = real as ClientBase;
  const states = entryOf(knownStates, recorder, () => new Map());

  const read = async ({ text, values: given }: PgQuery): Promise<DriverResult> => {
    const values = toParameters(given ?? []);
    const at = Date.now();
    const result = (await client.query({ text, values, rowMode: 'array', types: AS_TEXT })) as Result;
    // A query that names no table may have been sent to change a setting.
    if (result.fields.every(({ tableID }) => tableID === 0)) states.delete(client);
    const [known, revision] = [states.get(client), revisionOf(client)];
    const state = known?.revision === revision ? known.state : await readConnectionState(client);
    states.set(client, { revision, state });
    recorder.reads.push({ text, values, result, at, isMain, state });
    return { ...result, rows: toObjects(result, client) };
  };

  const query: QueryMethod = (config, ...rest) => {
    const kind = typeof config === 'string' ? classifyStatement(config) : 'unrecordable';
    if (kind === 'read') return answerAsPg(read(asQuery(config, rest[0])), config, rest);
    if (kind === 'unrecordable')
      recorder.unrecorded.push('It reads through a stream, a write or a call with several statements.');
    states.delete(client);
    return (client.query as QueryMethod)(config, ...rest);
  };
  return Object.create(client, { query: { value: query } });
}
