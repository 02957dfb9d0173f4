import { jest } from '@jest/globals';
import { Reference } from '../../../lib/postgres/predict/cascades/reference.js';
import { Interpreter } from '../../../lib/postgres/predict/functions/interpreter.js';
import { Variable } from '../../../lib/postgres/predict/functions/variables.js';
import { dump } from '../../support/dump.js';
import { outline, startScriptedApp, type Lab } from '../../support/scripted-app.js';
import { fuzz } from './differential.js';

let lab: Lab;
beforeAll(async () => void (lab = await startScriptedApp()));
afterAll(() => lab.close());
afterEach(() => jest.restoreAllMocks());

function dropSecondCascadeLevel() {
  const children = Object.getOwnPropertyDescriptor(Reference.prototype, 'children').value;
  jest.spyOn(Reference.prototype, 'children').mockImplementation(function (prediction, ...rest) {
    const isDeep = prediction.journal.writes.at(-1)?.cause.type === 'cascade';
    return isDeep ? Promise.resolve([]) : children.call(this, prediction, ...rest);
  });
}

function skipParentCheck() {
  jest.spyOn(Reference.prototype, 'withoutParent').mockResolvedValue(new Set());
}

function skipAfterTriggers() {
  const run = Object.getOwnPropertyDescriptor(Interpreter.prototype, 'run').value;
  jest.spyOn(Interpreter.prototype, 'run').mockImplementation(function (environment, ...rest) {
    const isAfter = environment.scope.find(['tg_when'])?.variable.cell(0) === 'AFTER';
    return isAfter ? Promise.resolve([]) : run.call(this, environment, ...rest);
  });
}

function ignoreChangesToNew() {
  const setField = Object.getOwnPropertyDescriptor(Variable.prototype, 'setField').value;
  jest.spyOn(Variable.prototype, 'setField').mockImplementation(function (lanes, ...rest) {
    return setField.call(this, this.kind === 'row' ? [] : lanes, ...rest);
  });
}

describe.each([
  [
    'drops a cascade level',
    dropSecondCascadeLevel,
    'DELETE FROM a',
    ['delete a x1', 'delete b x1 (cascade from a)'],
  ],
  ['skips a check', skipParentCheck, 'INSERT INTO b VALUES (2, 9)', ['insert b x1']],
  ['skips an AFTER trigger’s write', skipAfterTriggers, 'INSERT INTO d VALUES (1, 1)', ['insert d x1']],
  ['ignores a BEFORE trigger’s change', ignoreChangesToNew, 'UPDATE d SET n = 5', ['update d x1']],
])('a predictor that %s', (_name, sabotage, text, wrongPlan) => {
  it('makes execute refuse', async () => {
    await lab.reset(`
      CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY, a int REFERENCES a ON DELETE CASCADE);
      CREATE TABLE c (b int REFERENCES b ON DELETE CASCADE);
      INSERT INTO a VALUES (1); INSERT INTO b VALUES (1, 1); INSERT INTO c VALUES (1);
      CREATE TABLE d (id int PRIMARY KEY, n int); INSERT INTO d VALUES (0, 0); CREATE TABLE log (id int);
      CREATE FUNCTION logs() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO log VALUES (NEW.id); RETURN NULL; END';
      CREATE FUNCTION doubles() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n := NEW.n * 2; RETURN NEW; END';
      CREATE TRIGGER logs AFTER INSERT ON d FOR EACH ROW EXECUTE FUNCTION logs();
      CREATE TRIGGER doubles BEFORE UPDATE ON d FOR EACH ROW EXECUTE FUNCTION doubles()`);
    sabotage();
    const plan = await lab.preview((dataSource) => dataSource.query(text));
    const before = await dump(lab.dataSource);

    expect(outline(plan)).toEqual(wrongPlan);
    await lab.execute(plan).expect(409);
    expect(await dump(lab.dataSource)).toEqual(before);
  });

  it('makes the fuzz fail', async () => {
    sabotage();
    const runner = lab.dataSource.createQueryRunner();
    const failure = await fuzz(await runner.connect(), 2000, { seed: 1 }).catch((error) => error);
    await runner.release();
    expect(failure.cause.message).toMatch(/The prediction disagrees with PostgreSQL/);
  }, 180_000);
});
