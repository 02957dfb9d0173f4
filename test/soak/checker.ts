// Judges a run by what callers were told, the app's own tables and what the outside world saw.
// It uses neither the library's code nor its tables.
import { isDeepStrictEqual } from 'node:util';

export interface Transfer {
  readonly id: number;
  readonly from: number;
  readonly to: number;
  readonly amount: number;
  /** Whether it also updates balances. One that only inserts never goes stale, so nothing else stops a repeat. */
  readonly settled: boolean;
  /** Whether it makes an inline call. */
  readonly charged: boolean;
}

export type Answer = Readonly<{
  execution_id?: string;
  replayed?: boolean;
  code?: string;
  status?: string | number;
}>;

export type Story = Readonly<{ transfer: Transfer; planId?: string; answers: readonly Answer[] }>;

export type Message = Readonly<{
  kind: 'notice' | 'charge' | 'refund';
  key: string;
  transfer?: number;
  step?: number;
}>;

export type Posting = Readonly<{ transfer: number; account: number; amount: number; charge: string | null }>;

export interface Evidence {
  readonly stories: readonly Story[];
  /** In the order of insertion. */
  readonly postings: readonly Posting[];
  /** Every account opens at zero. */
  readonly accounts: readonly Readonly<{ id: number; balance: number }>[];
  readonly messages: readonly Message[];
}

const FINAL_REFUSALS = ['plan_revoked', 'plan_stale', 'plan_failed', 'plan_diverged'];

/** One line for each broken promise. */
export function check({ stories, postings, accounts, messages }: Evidence): string[] {
  const rowsOf = groupBy(postings, ({ transfer }) => transfer);
  const byTransfer = groupBy(messages, ({ transfer }) => transfer);
  const byKey = groupBy(messages, ({ key }) => key);
  const balances = new Map<number, number>();

  const faults = stories.flatMap(({ transfer, planId, answers }) => {
    const rows = rowsOf.get(transfer.id) ?? [];
    const seen = byTransfer.get(transfer.id) ?? [];
    const applied = rows.length > 0;
    if (transfer.settled)
      for (const { account, amount } of rows) balances.set(account, (balances.get(account) ?? 0) + amount);
    return [
      ...checkRows(transfer, rows),
      ...checkAnswers(answers, applied),
      ...checkNotices(
        seen.filter(({ kind }) => kind === 'notice'),
        applied,
        byKey,
      ),
      ...checkCharges(
        transfer,
        seen.filter(({ kind }) => kind === 'charge'),
        rows,
        byKey,
      ),
    ].map((fault) => `transfer ${transfer.id} (${planId ?? 'no plan'}): ${fault}`);
  });
  const unbalanced = accounts.filter(({ id, balance }) => balance !== (balances.get(id) ?? 0));
  return [
    ...faults,
    ...unbalanced.map(({ id }) => `account ${id}: its balance is not the sum of its postings`),
  ];
}

function* checkRows({ from, to, amount }: Transfer, rows: readonly Posting[]): Generator<string> {
  const written = rows.map((row) => [row.account, row.amount]);
  if (rows.length > 2) yield 'applied twice';
  else if (
    rows.length > 0 &&
    !isDeepStrictEqual(written, [
      [from, -amount],
      [to, amount],
    ])
  )
    yield 'applied in part';
}

function* checkAnswers(answers: readonly Answer[], applied: boolean): Generator<string> {
  const executions = new Set(answers.flatMap(({ execution_id }) => execution_id ?? []));
  if (executions.size > 1 || answers.filter(({ replayed }) => replayed === false).length > 1)
    yield 'answered with two executions';
  if (!applied && (executions.size > 0 || answers.some(({ code }) => code === 'plan_executed')))
    yield 'answered as executed, but not applied';
  if (applied && answers.some(({ code = '' }) => FINAL_REFUSALS.includes(code)))
    yield 'refused for good, but applied';
}

type ByKey = ReadonlyMap<string, readonly Message[]>;

function* checkNotices(notices: readonly Message[], applied: boolean, byKey: ByKey): Generator<string> {
  if (!applied) {
    if (notices.length > 0) yield 'an effect without a commit';
    return;
  }
  const steps = [...groupBy(notices, ({ step }) => step)];
  if (steps.length < 2) yield 'a committed effect was lost';
  else if (steps[0]![0] !== 0) yield 'effects arrived out of order';
  if (steps.some(([, copies]) => !isDeepStrictEqual(copies, byKey.get(copies[0]!.key))))
    yield 'an effect did not have one key of its own';
}

function* checkCharges(
  { charged }: Transfer,
  charges: readonly Message[],
  rows: readonly Posting[],
  byKey: ByKey,
): Generator<string> {
  const keys = [...new Set(charges.map(({ key }) => key))];
  if (keys.length > 1) yield 'an inline call was made under two keys';
  if (charged && rows.some(({ charge }) => !keys.includes(charge!)))
    yield 'committed without the result of its inline call';
  for (const key of keys) {
    const kinds = byKey.get(key)!.map(({ kind }) => kind);
    if (rows.length > 0 && kinds.includes('refund'))
      yield 'an inline call was both committed and compensated';
    // A refund that overtakes its charge undoes nothing.
    if (rows.length === 0 && kinds.at(-1) !== 'refund')
      yield 'an inline call was neither committed nor compensated';
  }
}

function groupBy<Item, Key>(items: readonly Item[], keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}
