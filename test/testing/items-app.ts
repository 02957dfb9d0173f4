import { Body, Controller, HttpCode, Inject, Injectable, Post, UseGuards } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import { TypeOrmModule } from '@nestjs/typeorm';
import fc from 'fast-check';
import { Effect, PlanContext, Plannable, PlannableModule } from 'nestjs-plannable';
import {
  Column,
  CreateDateColumn,
  DataSource,
  DeleteDateColumn,
  Entity,
  ManyToOne,
  PrimaryGeneratedColumn,
  UpdateDateColumn,
  VersionColumn,
} from 'typeorm';
import { NameGuard, SECRET } from '../support/app.js';
import { createDatabase } from '../support/database.js';
import { dump } from '../support/dump.js';

@Entity()
export class Item {
  @PrimaryGeneratedColumn() id!: number;
  @Column('integer') stock!: number;
  @Column('text', { default: '' }) label!: string;
}

@Entity()
export class Note {
  @PrimaryGeneratedColumn('uuid') id!: string;
  @ManyToOne(() => Item, { onDelete: 'CASCADE', onUpdate: 'CASCADE' }) item!: Item;
  @Column('text', { nullable: true }) slug!: string;
  @Column('timestamptz', { nullable: true }) due!: Date;
  @CreateDateColumn() createdAt!: Date;
  @UpdateDateColumn({ type: 'timestamptz' }) updatedAt!: Date;
  @DeleteDateColumn() deletedAt!: Date;
  @VersionColumn() version!: number;
}

@Entity()
export class Account {
  @PrimaryGeneratedColumn() id!: number;
  @Column('text', { default: '' }) apiToken!: string;
  @Column('text', { default: '' }) passwordHash!: string;
}

const SCHEMA = `
  CREATE TABLE log (line text, data jsonb);
  CREATE TABLE reading (id int GENERATED ALWAYS AS IDENTITY, zone int, twice int GENERATED ALWAYS AS (zone * 2) STORED,
    PRIMARY KEY (id, zone)) PARTITION BY RANGE (zone);
  CREATE TABLE reading_low PARTITION OF reading FOR VALUES FROM (0) TO (5);
  CREATE TABLE reading_high PARTITION OF reading DEFAULT;
  CREATE SCHEMA "Other";
  CREATE TABLE "Other"."odd one" (id serial PRIMARY KEY, tags text[], bytes bytea, ratio float8, code char(3), doc json);
  CREATE TABLE sale (id serial PRIMARY KEY, amount int, stamp text);
  CREATE TABLE refund (id serial PRIMARY KEY, amount int, stamp text);
  CREATE FUNCTION on_refund() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    NEW.stamp := md5(random()::text);
    INSERT INTO log VALUES ('refund ' || NEW.id);
    UPDATE item SET stock = stock + NEW.amount WHERE id = 1;
    NOTIFY refunds;
    RETURN NEW;
  END $$;
  CREATE TRIGGER on_refund BEFORE INSERT ON refund FOR EACH ROW EXECUTE FUNCTION on_refund();
  CREATE FUNCTION on_sale() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE unfollowable refcursor; BEGIN
    OPEN unfollowable FOR SELECT 1; CLOSE unfollowable;
    NEW.stamp := md5(random()::text);
    INSERT INTO log VALUES ('sold');
    IF NEW.amount >= 103 THEN UPDATE account SET "passwordHash" = 'reset'; END IF;
    RETURN NEW;
  END $$;
  CREATE TRIGGER on_sale BEFORE INSERT ON sale FOR EACH ROW EXECUTE FUNCTION on_sale();
  ALTER TABLE sale ENABLE ALWAYS TRIGGER on_sale;
  INSERT INTO sale (amount) VALUES (1);
  INSERT INTO item (stock, label) VALUES (0, 'first');
  INSERT INTO note ("itemId", version, due) VALUES (1, 1, '2020-01-01T00:00:00Z');
  INSERT INTO account ("apiToken") VALUES ('tok-live-8c1f-seeded');
  INSERT INTO log VALUES ('twin', '{"a": 1}'), ('twin', '{"a": 1}'), (NULL, NULL);
  INSERT INTO reading (zone) VALUES (1), (7);
  INSERT INTO "Other"."odd one" (tags, bytes, ratio, code, doc) VALUES ('{"a,b",NULL,"q\\""}', '\\x00ff', 0.1, 'a', '{ "a":1 }')`;

export const headers = { authorization: 'Bearer ada' };
export const post = (n: number, path = '/run') => ({ method: 'POST', path, body: { n }, headers });

export type Handler = (tools: { db; sql; plan: PlanContext; mail; tally; n: number }) => unknown;

/** What a test puts into the app. */
export interface Behaviour {
  handler: Handler;
  /** Runs in a guard of the route and of /plans. */
  guard?: (tools: { sql; request }) => unknown;
  caller?: (request) => string;
  summary?: () => string;
}

export const addItem: Handler = ({ db, n }) => db.save(Item, { stock: n });

/** Initialises an app, for a file or a group of tests, whose one handler is a route, a 204 route, a route that needs a plan and a provider's method. */
export function useItemsApp({ platform = 'express' } = {}) {
  let behaviour: Behaviour;
  let served;
  const sent: string[] = [];
  const sql = (text, values?) => served.dataSource.query(text, values);
  const plannable = {
    show: [Item, Note, Account],
    volatile: ['Note.slug'],
    summary: () => behaviour.summary?.() ?? 'Runs',
  };

  @Injectable()
  class Mail {
    @Effect({ type: 'mail', describe: (to) => ({ to }) })
    async send(to: string): Promise<void> {
      sent.push(to);
      await sql(`INSERT INTO log VALUES ('mailed')`);
      await this.count();
    }

    @Effect({ type: 'metric' })
    async count(..._details): Promise<void> {}
  }

  /** Listed in `sharedState`. */
  @Injectable()
  class Tally {
    count = 0;

    add(): number {
      return ++this.count;
    }
  }

  @Injectable()
  class Service {
    constructor(
      @Inject(PlanContext) readonly plan: PlanContext,
      @Inject(Mail) readonly mail: Mail,
      @Inject(Tally) readonly tally: Tally,
      @Inject(DataSource) readonly dataSource: DataSource,
    ) {}

    @Plannable({ operation: 'method', ...plannable })
    async run(n: number) {
      const { dataSource, plan, mail, tally } = this;
      return behaviour.handler({ db: dataSource.manager, sql, plan, mail, tally, n });
    }
  }

  @Injectable()
  class Hook {
    async canActivate(context) {
      await behaviour.guard?.({ sql, request: context.switchToHttp().getRequest() });
      return true;
    }
  }

  @Controller()
  @UseGuards(NameGuard, Hook)
  class Routes {
    constructor(@Inject(Service) readonly service: Service) {}

    @Post('run')
    @Plannable({ operation: 'run', ...plannable })
    run(@Body('n') n: number) {
      return this.service.run(n);
    }

    @Post('planned')
    @Plannable({ operation: 'planned', direct: false, ...plannable })
    planned(@Body('n') n: number) {
      return this.service.run(n);
    }

    @Post('quiet')
    @HttpCode(204)
    @Plannable({ operation: 'quiet', ...plannable })
    quiet(@Body('n') n: number) {
      return this.service.run(n);
    }
  }

  beforeAll(async () => {
    const database = await createDatabase();
    const module = await Test.createTestingModule({
      imports: [
        TypeOrmModule.forRoot({ ...database.options, entities: [Item, Note, Account], synchronize: true }),
        PlannableModule.forRoot({
          secret: SECRET,
          guards: [NameGuard, Hook],
          caller: (request) => behaviour.caller?.(request) ?? request.user?.id,
          sharedState: [Tally],
          triggers: { on_sale: { sets: ['stamp'], writes: ['log'] } },
        }),
      ],
      controllers: [Routes],
      providers: [Mail, Tally, Service],
    }).compile();
    const app = module.createNestApplication(
      platform === 'fastify' ? new FastifyAdapter() : new ExpressAdapter(),
      { logger: false },
    );
    served = { app, database, dataSource: app.get(DataSource) };
    await app.init();
    await sql(SCHEMA);
  });
  afterAll(() => served.app.close().finally(() => served.database.close()));

  const world = async () => ({
    tables: await dump(served.dataSource),
    other: await sql('SELECT o::text FROM "Other"."odd one" o'),
    sequences: await sql(
      `SELECT sequencename, last_value FROM pg_sequences WHERE schemaname <> 'plannable' ORDER BY 1`,
    ),
    triggers: await sql(`SELECT tgenabled FROM pg_trigger WHERE tgname = 'on_sale'`),
    plans: await sql('SELECT id FROM plannable.plan'),
  });
  // Every test, passing or failing a law, also proves that the harness leaves the database as it found it.
  let found;
  beforeEach(async () => {
    sent.length = 0;
    found = await world();
  });
  afterEach(async () => expect(await world()).toEqual(found));

  return {
    sent,
    Mail,
    get served() {
      return served;
    },
    /** Options for `verifyOperation`: items with some stock, and a number in the request. */
    given(given: Behaviour | Handler) {
      behaviour = typeof given === 'function' ? { handler: given } : given;
      return {
        app: served.app,
        state: fc.array(fc.nat(9), { maxLength: 3 }),
        arrange: (manager, stocks) =>
          manager.save(
            Item,
            stocks.map((stock) => ({ stock })),
          ),
        request: () => fc.nat(9).map((n) => post(n)),
        otherCaller: { authorization: 'Bearer grace' },
        numRuns: 5,
        seed: 1,
      };
    },
  };
}
