import { describeChanges, type Change } from '../memory/changes.js';
import { usesSharedMemory, type MemoryUse } from '../memory/preview-watch.js';
import type { Step, TestCase } from '../test-case.js';
import { NO_ANSWER, Overlap, type Schedule } from './overlap.js';
import { RealCall } from './real-call.js';

/** What the earlier cases of a `verifyOperation` have tried and found. */
export interface OverlapHistory {
  sweeps: number;
  /** The schedule that showed a fault. While that case is shrunk, no other is tried. */
  failed?: Schedule;
  /** A request hangs, and so would those of any further case. */
  isStuck?: boolean;
}

/** How many cases get every schedule, when their previews use shared memory. */
const MOST_SWEEPS = 2;
const MOST_POSITIONS = 16;
const CONFIRMATIONS = 2;

const UNSEEN =
  "No change to the app's memory was seen. Look for a queue, a batch or a cache in a package or in a sharedState provider.";

/** Overlaps a case's preview with its real call, and describes how that call came out differently, if it did. */
export async function findDisturbance(testCase: TestCase): Promise<string | undefined> {
  const history = testCase.app.overlaps;
  const { memory } = await testCase.preview();
  const schedules = await schedulesFor(testCase, memory!);
  const call = schedules.length > 0 ? await RealCall.of(testCase) : undefined;
  if (!call) return undefined;
  let callsEnd = Infinity;
  for (const schedule of schedules) {
    const { first, at } = schedule;
    if (first === 'call' && at !== 'timers' && at > callsEnd) continue;
    const { hasPaused, step } = await overlap(testCase, call, schedule);
    if (first === 'call' && at !== 'timers' && !hasPaused) callsEnd = at;
    const difference = step && hasPaused ? await confirmed(testCase, call, schedule, step) : undefined;
    if (!difference) continue;
    history.failed = schedule;
    const order =
      first === 'preview'
        ? `The ${call.name} was sent during a preview`
        : `A preview was sent during the ${call.name}`;
    return `${order}, and that changed its outcome. ${difference}\n${likelyPlaces(memory!.passing)}`;
  }
  return undefined;
}

/** Overlaps are slow, so most are spent on previews that were seen to use shared memory. */
async function schedulesFor(testCase: TestCase, memory: MemoryUse): Promise<Schedule[]> {
  const { effort, choice } = testCase.options;
  const history = testCase.app.overlaps;
  if (history.failed) return [history.failed];
  const isShared = usesSharedMemory(memory);
  if (!isShared && (effort === 'light' || !(await testCase.preview()).inputs)) return [];

  const positions = (length: number): number[] => [...Array(Math.min(length, MOST_POSITIONS)).keys()];
  const inPreview =
    memory.changedAt.length > 0 ? memory.changedAt.slice(0, MOST_POSITIONS) : positions(memory.statements);
  const atTimers: Schedule[] = memory.setsTimers
    ? [
        { first: 'preview', at: 'timers' },
        { first: 'call', at: 'timers' },
      ]
    : [];
  const atStatements: Schedule[] = inPreview.map((at) => ({ first: 'preview', at }));
  const inCall = (length: number): Schedule[] => positions(length).map((at) => ({ first: 'call', at }));
  if (effort === 'only' || (isShared && history.sweeps++ < MOST_SWEEPS))
    return [...atTimers, ...atStatements, ...inCall(MOST_POSITIONS)];
  const all = [...atTimers, ...atStatements, ...inCall(memory.statements)];
  return all.length > 0 ? [all[choice % all.length]!] : [];
}

async function overlap(
  testCase: TestCase,
  realCall: RealCall,
  schedule: Schedule,
): Promise<{ hasPaused: boolean; step?: Step }> {
  const { app } = testCase;
  const call = await realCall.prepare();
  if (!call) return { hasPaused: false };
  const timeOf = ({ startedAt, endedAt }: Step): number => endedAt - startedAt;
  const usualTime = Math.max(timeOf(realCall.alone), timeOf((await testCase.preview()).step));
  const preview = await testCase.preparePreview();
  const both = new Overlap(app, schedule, { preview, call, usualTime });
  const step = await app.observe(() => both.run());
  return { hasPaused: both.hasPaused, step };
}

/** A difference counts if the same schedule gives it again, which rules out a rare random value. */
async function confirmed(
  testCase: TestCase,
  call: RealCall,
  schedule: Schedule,
  step: Step,
): Promise<string | undefined> {
  const hang = (): string => {
    testCase.app.overlaps.isStuck = true;
    return 'It never answered.';
  };
  if (step.result === NO_ANSWER) return hang();
  const found = await call.differences(step);
  for (let tries = 0; found.size > 0 && tries < CONFIRMATIONS; tries++) {
    const { step: again } = await overlap(testCase, call, schedule);
    if (again?.result === NO_ANSWER) return hang();
    const repeated = again ? [...(await call.differences(again)).keys()] : [];
    const name = repeated.find((candidate) => found.has(candidate));
    if (name) return found.get(name);
  }
  return undefined;
}

function likelyPlaces(changes: readonly Change[]): string {
  return changes.length > 0
    ? `The likely cause is what a preview changes in memory:\n${describeChanges(changes)}`
    : UNSEEN;
}
