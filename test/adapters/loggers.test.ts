import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import winston from 'winston';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { until } from '../support/until.js';

describe("winston's File transport", () => {
  let lab: Lab, folder: string, logger: winston.Logger;

  const open = (options: object) =>
    (logger = winston.createLogger({
      format: winston.format.printf(({ message }) => String(message)),
      transports: [new winston.transports.File({ filename: join(folder, 'logs/app.log'), ...options })],
    }));
  const files = () => readdirSync(join(folder, 'logs')).map((name) => join(folder, 'logs', name));
  const logged = (line: string) =>
    until(() => files().some((file) => readFileSync(file, 'utf8').includes(line)));

  beforeAll(async () => (lab = await startScriptedApp()));
  afterAll(() => lab.close());
  beforeEach(() => {
    folder = mkdtempSync(join(tmpdir(), 'loggers-'));
  });
  afterEach(async () => {
    await new Promise((resolve) => logger.transports[0].close(resolve));
    rmSync(folder, { recursive: true });
  });

  it('keeps a logger that a preview has made', async () => {
    const plan = await lab.preview(() => void open({}).info('previewed'));
    expect([blockers(plan), plan.assumptions]).toEqual([[], []]);
    await lab.direct(() => void logger.info('direct')).expect(201);
    await logged('previewed\ndirect');
  });

  it('opens a lazy file for the line of a preview', async () => {
    open({ lazy: true });
    expect(blockers(await lab.preview(() => void logger.info('previewed')))).toEqual([]);
    await lab.direct(() => void logger.info('direct')).expect(201);
    await logged('previewed\ndirect');
  });

  it('rotates its file for the line of a preview, and goes on logging', async () => {
    open({ maxsize: 20 }).info('first');
    await logged('first');
    expect(blockers(await lab.preview(() => void logger.info('previewed'.repeat(3))))).toEqual([]);
    await until(() => files().length === 2);
    await lab.direct(() => void logger.info('direct')).expect(201);
    await logged('direct');
    expect(files().map((file) => readFileSync(file, 'utf8'))).toEqual([
      `first\n${'previewed'.repeat(3)}\n`,
      'direct\n',
    ]);
  });

  it("still stops the handler's own write to the log file", async () => {
    open({}).info('first');
    await logged('first');
    const plan = await lab.preview(() => {
      logger.info('previewed');
      writeFileSync(files()[0], '');
    });
    expect(blockers(plan)).toEqual(['undeclared_effect']);
    await logged('first\npreviewed');
  });
});
