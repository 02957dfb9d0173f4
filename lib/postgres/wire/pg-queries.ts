import { Readable } from 'node:stream';
import type { TypeParsers } from './connection.js';

/** A query as `pg` takes it. */
export interface PgQuery {
  readonly text: string;
  readonly values?: readonly unknown[] | null | undefined;
  readonly rowMode?: string | undefined;
  readonly types?: TypeParsers | undefined;
}

/** The statement in the arguments of pg's `query()`. */
export function asQuery(config: string | PgQuery, values: unknown): PgQuery {
  const query =
    typeof config === 'string' ? { text: config } : ((config as { cursor?: PgQuery }).cursor ?? config);
  const { text, rowMode, types } = query as PgQuery;
  return { text, rowMode, types, values: Array.isArray(values) ? values : (query as PgQuery).values };
}

/** Gives an answer in the way that `query()` was asked for it: as a stream, to a callback or as a promise. */
export function answerAsPg<Answer extends { rows: readonly unknown[] }>(
  answer: Promise<Answer>,
  config: string | object,
  rest: readonly unknown[],
): Promise<Answer> | Readable | undefined {
  // A query with a `submit` method reads its own rows, as pg-query-stream's does.
  if (typeof config === 'object' && 'submit' in config) return streamOf(answer);
  const callback = rest.find((argument) => typeof argument === 'function') as
    ((error: unknown, result?: Answer) => void) | undefined;
  return callback ? void answer.then((result) => callback(null, result), callback) : answer;
}

/** Streams rows that were read in full, so that the statement is checked like any other and frees the connection. */
function streamOf(answer: Promise<{ rows: readonly unknown[] }>): Readable {
  const stream = new Readable({ objectMode: true, read() {} });
  answer.then(
    ({ rows }) => [...rows, null].forEach((row) => stream.push(row)),
    (error: Error) => stream.on('error', () => {}).destroy(error),
  );
  return stream;
}
