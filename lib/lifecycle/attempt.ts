import type { Scope } from '../capture/scope.js';
import { StableValues } from '../capture/stable-values.js';
import type { Execution } from '../plan/plan.js';
import { Redactor } from '../plan/redactor.js';
import { maskedValues } from '../plan/stand-ins.js';
import type { Connection } from '../postgres/connection.js';
import { Observer } from '../postgres/observe/observer.js';
import { Session } from '../postgres/session.js';
import { beginExecution, commit } from '../postgres/transaction.js';
import { paginate } from '../store/pages.js';
import type { Script } from '../store/plans.js';
import { firstPages } from './groups.js';
import type { CallLedger } from './inline.js';
import type { Admission } from './operation.js';
import { newId } from './preview.js';
import { Recording } from './recording.js';
import type { Services } from './services.js';
import { judge } from './verdict.js';
import { takeLocks, verifyReads } from './verify-reads.js';

export interface Committed {
  readonly execution: Execution;
  readonly scope: Scope;
}

/** One transaction that does the whole plan. If anything throws, nothing was committed. */
export async function attempt(
  services: Services,
  connection: Connection,
  admission: Admission,
  id: string,
  script: Script,
  ledger: CallLedger,
): Promise<Committed> {
  const { outcomes, plans, outbox, keyring, limits, plansPath } = services;
  const { operation } = admission;
  const recording = new Recording(services, connection, admission, script.footprint);
  const { run, journal } = recording;
  const observer = new Observer(run, journal);
  const redactor = new Redactor(maskedValues(script.capture), keyring.digest);
  // A snapshot taken before a lock would defeat "lock, count, insert", so a handler that locks runs as it does directly.
  const locks = script.reads.some((read) => read.locks);

  beginExecution(connection, locks && !script.wantsSnapshot ? 'READ COMMITTED' : 'SERIALIZABLE', limits);
  await outcomes.claim(connection, id);
  if (locks) await takeLocks(run, script);
  await verifyReads(run, script, redactor, operation.viewOf);
  const recorded = await recording.record(
    'execute',
    new Session(run, observer, journal),
    new StableValues(script.stable),
    { inline: ledger.forAttempt() },
  );
  const result = judge(operation, script.capture, recorded, redactor);
  await observer.audit.finish();

  const execution: Execution = {
    mode: 'execute',
    plan_id: id,
    execution_id: newId('exec'),
    replayed: false,
    result,
    ...firstPages(recorded.capture, new Redactor({}, keyring.digest), 'executed', `${plansPath}/${id}`),
  };
  outcomes.complete(connection, execution);
  plans.addPages(connection, id, paginate(recorded.capture, 'executed').pages);
  outbox.enqueue(connection, id, recorded.scope.effects.calls);
  await commit(connection);
  return { execution, scope: recorded.scope };
}
