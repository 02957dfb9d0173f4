// Usage: DATABASE_URL=postgres://... npm run soak -- [--seed 1] [--executes 10000] [--kills 100] [--minutes 60]
// It makes a database of its own on that server, and drops it. SOAK_LOGS=1 shows what the app processes log.
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import pg from 'pg';
import { createDatabase, hasServer } from '../support/database.js';
import { ACCOUNTS, Caller } from './caller.js';
import { check, type Evidence, type Posting, type Story } from './checker.js';
import { Instance } from './instance.js';
import { startProxy } from './proxy.js';
import { randomStream } from './random.js';
import { startReceiver } from './receiver.js';
import { Tally } from './tally.js';

const CALLERS = 6;
const DRAIN_TIME = 60_000;

// No constraint stops a transfer from being posted twice.
const SCHEMA = `
  CREATE TABLE account (id int PRIMARY KEY, balance int NOT NULL DEFAULT 0);
  CREATE TABLE posting (id serial PRIMARY KEY, transfer int, account int, amount int, settled boolean, charge text);
  INSERT INTO account SELECT generate_series(0, ${ACCOUNTS - 1})`;

const UNFINISHED = `
  SELECT plan_id || ': an effect is still ' || state AS fault FROM plannable.outbox WHERE state IN ('pending', 'dead')
  UNION ALL SELECT plan_id || ': its inline calls were never settled' FROM plannable.intent`;

/** A run in which one of these never happened has not tested it. */
const REQUIRED = [
  'executes answered: done',
  'executes answered: replayed',
  'executes answered: plan_revoked',
  'executes unanswered',
  "cut before an execution's COMMIT",
  "cut after an execution's COMMIT",
  'receiver refused',
  'receiver acted and hung up',
  'received: refund',
];

const text = { type: 'string' } as const;
const { values } = parseArgs({ options: { seed: text, executes: text, kills: text, minutes: text } });

function setting(name: keyof typeof values, standard: number): number {
  const value = Number(values[name] ?? standard);
  if (!Number.isSafeInteger(value) || value < 1)
    throw new Error(`--${name} must be a whole number, 1 or more.`);
  return value;
}

const [seed, executes, kills, minutes] = [
  setting('seed', 1),
  setting('executes', 10_000),
  setting('kills', 100),
  setting('minutes', 60),
];
if (!hasServer)
  throw new Error(
    'The soak needs a PostgreSQL server. Set DATABASE_URL to one where it may create a database.',
  );

const tally = new Tally();
const run = new AbortController();
const startedAt = Date.now();
const seconds = (): number => Math.round((Date.now() - startedAt) / 1000);
const answered = (): number => tally.of('executes answered');
setTimeout(
  () => run.abort(new Error(`The soak did not end within ${minutes} minutes.`)),
  minutes * 60_000,
).unref();
for (const name of ['SIGINT', 'SIGTERM'])
  process.once(name, () => run.abort(new Error(`Stopped by ${name}.`)));
const aborted = new Promise<never>((_, reject) =>
  run.signal.addEventListener('abort', () => reject(run.signal.reason)),
);
aborted.catch(() => undefined);

async function until(reached: () => boolean | Promise<boolean>): Promise<void> {
  while (!(await reached())) {
    run.signal.throwIfAborted();
    await sleep(20);
  }
}

/** Each kill has an equal share of the executes, and falls in the middle of it. */
async function drive(instances: readonly Instance[]): Promise<Story[]> {
  const stories: Story[] = [];
  let [allowed, nextId] = [0, 0];

  async function call(): Promise<void> {
    for (;;) {
      await until(() => answered() < allowed || allowed === executes);
      if (answered() >= executes && allowed === executes) return;
      const id = nextId++;
      stories.push(
        await new Caller(instances, randomStream(seed, `transfer ${id}`), tally, run.signal).transfer(id),
      );
    }
  }

  async function kill(): Promise<void> {
    const random = randomStream(seed, 'kills');
    for (let round = 1; round <= kills; round++) {
      allowed = (executes * round) / kills;
      await until(() => answered() >= (executes * (round - 0.5)) / kills);
      const victim = instances[Math.floor(random() * instances.length)]!;
      await victim.kill();
      tally.add('SIGKILLs');
      await victim.start();
      console.log(`${seconds()} s: ${round} kills, ${answered()} executes`);
    }
  }

  await Promise.all([kill(), ...Array.from({ length: CALLERS }, call)]);
  return stories;
}

const cleanUp: (() => unknown)[] = [];

async function soak(): Promise<string[]> {
  const database = await createDatabase();
  cleanUp.push(() => database.close());
  const { url } = database.options as { url: string };
  const client = new pg.Client(url).on('error', (error) => run.abort(error));
  await client.connect();
  cleanUp.push(() => client.end());
  await client.query(SCHEMA);

  const receiver = await startReceiver(randomStream(seed, 'receiver'), tally);
  cleanUp.push(() => receiver.close());
  const instances: Instance[] = [];
  for (const name of ['first', 'second']) {
    const proxy = await startProxy(url, randomStream(seed, `${name} proxy`), tally);
    const instance = new Instance(proxy, receiver.url, run);
    cleanUp.push(
      () => proxy.close(),
      () => instance.kill(),
    );
    instances.push(instance);
  }
  await Promise.race([aborted, Promise.all(instances.map((instance) => instance.start()))]);
  const stories = await Promise.race([aborted, drive(instances)]);

  for (const part of [receiver, ...instances.map(({ proxy }) => proxy)]) part.faulty = false;
  const unfinished = async (): Promise<string[]> =>
    (await client.query<{ fault: string }>(UNFINISHED)).rows.map(({ fault }) => fault);
  const deadline = Date.now() + DRAIN_TIME;
  await until(async () => Date.now() > deadline || (await unfinished()).length === 0);

  const evidence: Evidence = {
    stories,
    postings: (await client.query<Posting>('SELECT * FROM posting ORDER BY id')).rows,
    accounts: (await client.query<Evidence['accounts'][number]>('TABLE account')).rows,
    messages: receiver.accepted,
  };
  tally.add('plans applied', new Set(evidence.postings.map(({ transfer }) => transfer)).size);
  for (const { kind } of evidence.messages) tally.add(`received: ${kind}`);
  return [
    ...check(evidence),
    ...(await unfinished()),
    ...REQUIRED.filter((name) => tally.of(name) === 0).map(
      (name) => `the run was too short to see "${name}"`,
    ),
  ];
}

console.log(`Soak with --seed ${seed} --executes ${executes} --kills ${kills}`);
try {
  const faults = await soak();
  console.log(
    [String(tally), ...faults.slice(0, 50), `${faults.length} faults in ${seconds()} s.`].join('\n'),
  );
  if (faults.length > 0) process.exitCode = 1;
} finally {
  run.abort();
  for (const step of cleanUp.toReversed()) await step();
}
