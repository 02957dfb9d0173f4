import type { BenchApp } from './app.js';
import { type Comparison, execute, preview } from './comparisons.js';
import { type Side, timeInterleaved } from './timing.js';
import type { Workload } from './workloads.js';

/** A row trigger on updates of `article`, and how many other rows it changes for so many of its own. */
export interface BenchTrigger {
  readonly timing: 'BEFORE' | 'AFTER';
  readonly body: string;
  readonly adds: (rows: number) => number;
}

const SECTIONS = 10;

export const updatedAt: BenchTrigger = { timing: 'BEFORE', body: 'NEW.updated_at := now()', adds: () => 0 };

export const audit: BenchTrigger = {
  timing: 'AFTER',
  body: 'INSERT INTO scratch.article_log (action, old_row, new_row) VALUES (TG_OP, to_jsonb(OLD), to_jsonb(NEW))',
  adds: (rows) => rows,
};

/** Each row's trigger sees what the one before it wrote, so these are followed one at a time. */
export const counter: BenchTrigger = {
  timing: 'AFTER',
  body: 'UPDATE scratch.section SET views = views + NEW.views - OLD.views WHERE id = NEW.section_id',
  adds: () => SECTIONS,
};

/** One statement that updates articles. `plain_article` has the same rows, and no trigger. */
export function underTrigger({ timing, body, adds }: BenchTrigger, rows: number): Workload {
  return {
    seed: [
      `CREATE SCHEMA scratch; SET LOCAL search_path = scratch;
       CREATE TABLE section (id int PRIMARY KEY, views int);
       INSERT INTO section SELECT n, 0 FROM generate_series(0, ${SECTIONS - 1}) n;
       CREATE TABLE article_log (id serial PRIMARY KEY, action text, old_row jsonb, new_row jsonb);
       CREATE TABLE article (id int PRIMARY KEY, section_id int, title text, views int, updated_at timestamptz);
       INSERT INTO article SELECT n, n % ${SECTIONS}, 'article ' || n, 0, '2020-01-01' FROM generate_series(1, ${2 * rows}) n;
       CREATE TABLE plain_article (LIKE article INCLUDING ALL);
       INSERT INTO plain_article TABLE article;
       CREATE FUNCTION on_update() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ${body}; RETURN NEW; END $$;
       CREATE TRIGGER on_update ${timing} UPDATE ON article FOR EACH ROW EXECUTE FUNCTION on_update();
       ANALYZE article, plain_article`,
    ],
    ...update('article', rows),
    changedRows: rows + adds(rows),
  };
}

function update(table: string, rows: number): Omit<Workload, 'seed'> {
  return {
    handle: (manager) =>
      manager.query(`UPDATE scratch.${table} SET views = views + 1 WHERE id <= $1`, [rows]),
    reach: {},
    changedRows: rows,
  };
}

/** A preview or an execution under a trigger, against the same without one. */
export function withAgainstWithoutTrigger(
  trigger: BenchTrigger,
  rows: number,
  step: 'preview' | 'execute',
): Comparison {
  const workload = underTrigger(trigger, rows);
  const side =
    (app: BenchApp, served: Workload): Side =>
    async () => {
      app.serve(served);
      const previewed = () => preview(app, served.changedRows);
      if (step === 'preview') return previewed;
      const plan = await previewed();
      return () => execute(app, plan);
    };
  return {
    concurrent: false,
    async measure(app) {
      await app.load(workload);
      const plain = { seed: [], ...update('plain_article', rows) };
      return timeInterleaved(side(app, workload), side(app, plain), { warmUp: 1000, measured: 2000 });
    },
  };
}
