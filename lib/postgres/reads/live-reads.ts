import { Blocker } from '../../plan/issue.js';
import { paced } from '../../plan/pacing.js';
import { checkStatement } from '../session/check-statement.js';
import { IDENTITY, settingsToAdopt, type ConnectionState } from '../session/connection-state.js';
import type { Run } from '../session/run.js';
import { ConnectionSettings, SettingsSwitch } from '../session/settings.js';
import { parse, splitSettings, type Statement } from '../syntax/statement.js';
import type { Parameter, Result } from '../wire/pipeline.js';
import type { ReadLog } from './read-log.js';

/** A query that a request made for real, on a connection of its own. */
export interface LiveRead {
  readonly text: string;
  readonly values: readonly Parameter[];
  readonly result: Result;
  readonly at: number;
  readonly state: ConnectionState;
  /** It went through the app's own data source. Any other may or may not reach the same database. */
  readonly isMain: boolean;
}

/** `unrecordable` is for a statement that may return stored rows and could not be run again. */
export function classifyStatement(text: string): 'read' | 'unrecordable' | 'other' {
  try {
    const { type, references } = parse(text);
    if (type !== 'SelectStmt') return 'other';
    return !references.hidesWrite ? 'read' : references.relations.length > 0 ? 'unrecordable' : 'other';
  } catch {
    return splitSettings(text).length === 1 && /\b(select|table)\b/i.test(text) ? 'unrecordable' : 'other';
  }
}

/** Logs reads that were made for real, in a form that a preview can run again. Throws a blocker if there is none. */
export async function logLiveReads(run: Run, log: ReadLog, reads: readonly LiveRead[]): Promise<void> {
  const { connection } = run;
  const identity =
    reads.some(({ isMain }) => !isMain) && (await connection.query(`SELECT ${IDENTITY}`)).rows[0]![0];
  const settings = new SettingsSwitch(run, {});
  const adopted = new Map<ConnectionState, ConnectionSettings>();
  for (const { text, values, result, state, isMain } of reads) {
    if (!isMain && state.identity !== identity) continue;
    if (!adopted.has(state))
      adopted.set(state, new ConnectionSettings(await settingsToAdopt(connection, state)));
    await settings.switchTo(adopted.get(state)!);
    const statement = withoutLocks(parse(text));
    try {
      const parts = await checkStatement(run, statement);
      await paced(log.record({ statement, values, parts }, settings.current, result));
    } catch (error) {
      // A call such as pg_advisory_lock() cannot be repeated, and reads nothing that would have to be.
      if (!(error instanceof Blocker) || statement.references.relations.length > 0) throw error;
    }
  }
}

function withoutLocks(statement: Statement): Statement {
  if (!statement.references.locksRows) return statement;
  const { tokens } = statement;
  const removals = tokens.lockingClauses().map(([start, end]) => [start, { end, text: () => '' }] as const);
  return parse(tokens.render(tokens.all, new Map(removals)));
}
