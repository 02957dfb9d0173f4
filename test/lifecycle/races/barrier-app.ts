import { Body, Controller, Get, Inject, Param, Post, UseGuards } from '@nestjs/common';
import { Plannable, PlanContext } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { NameGuard, startApp } from '../../support/app.js';
import { hasServer } from '../../support/database.js';
import { until } from '../../support/until.js';

export const describeOnServer = (name: string, body: () => void) =>
  (hasServer ? describe : describe.skip)(`${name} (needs a server)`, body);

export const CLASSES = {
  'bounded-staleness': { class: 'bounded-staleness', maxAge: 600_000 },
  snapshot: 'snapshot',
  serializable: 'serializable',
  coordinated: { class: 'coordinated', locks: ({ body }) => body.locks ?? ['shared'] },
};

export type Track = Awaited<ReturnType<typeof startTrack>>;

export const outcomeOf = (answer): string => answer.code ?? answer.mode;

export function tally(outcomes: readonly string[]) {
  const counts: Record<string, number> = {};
  for (const outcome of outcomes) counts[outcome] = (counts[outcome] ?? 0) + 1;
  return counts;
}

/** An app whose one plannable route runs a handler that the test supplies, and can be held at a barrier. */
async function startTrack(isolation) {
  let handler;
  let barrier;

  @Controller()
  @UseGuards(NameGuard)
  class Racer {
    constructor(
      @Inject(DataSource) private readonly db: DataSource,
      @Inject(PlanContext) private readonly plan: PlanContext,
    ) {}

    @Get('items/:id')
    async item(@Param('id') id: string) {
      return (await this.db.query('SELECT n FROM item WHERE id = $1', [id]))[0];
    }

    @Post('run')
    @Plannable({ operation: 'run', isolation })
    async run(@Body() body) {
      await handler({
        ...body,
        db: this.db,
        pause: () => barrier?.(this.plan.mode),
        demand: (holds) => holds || this.plan.block({ code: 'rule_broken', message: 'The rule forbids it.' }),
      });
    }
  }

  const app = await startApp({ controllers: [Racer] });
  const sql = (text: string) => app.dataSource.query(text);
  const number = async (text: string) => Number(Object.values((await sql(text))[0])[0]);
  const blocked = () =>
    number(
      `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`,
    );

  return {
    ...app,
    sql,
    number,
    blocked,
    preview: async (body, headers = {}) => (await app.http.post('/run/plan').set(headers).send(body)).body,
    execute: async (plan) => outcomeOf((await app.http.post(plan.links.execute)).body),

    reset: async (rows: string, given) => {
      handler = given;
      await sql(`DROP TABLE IF EXISTS item; CREATE TABLE item (id int PRIMARY KEY, n int); ${rows}`);
    },

    /** Stops handlers in these modes at their `pause()`, until `open` is called. */
    hold(...modes: string[]) {
      let [arrived, release] = [0, () => {}];
      const opened = new Promise<void>((resolve) => (release = resolve));
      barrier = (mode) => (modes.includes(mode) ? (arrived++, opened) : undefined);
      return {
        /** Waits until this many requests are at the barrier, or are kept from it by a lock. */
        reachedBy: (count: number) => until(async () => arrived + (await blocked()) >= count),
        get arrived() {
          return arrived;
        },
        open() {
          barrier = undefined;
          release();
        },
      };
    },
  };
}

/** Gives each test of a block the same app. */
export function useBarrierApp(isolation): () => Track {
  let track: Track;
  beforeAll(async () => void (track = await startTrack(isolation)));
  afterAll(() => track.close());
  return () => track;
}
