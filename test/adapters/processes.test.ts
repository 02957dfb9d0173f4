import { Injectable } from '@nestjs/common';
import { Effect, Source } from 'nestjs-plannable';
import { exec, execFile, execFileSync, execSync, fork, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { callLate } from './late-call.js';

const folder = fs.mkdtempSync(join(tmpdir(), 'processes-'));
const mark = join(folder, 'mark');
const script = join(folder, 'script.cjs');
const logs: string[] = [];

@Injectable()
class Tools {
  @Effect() async touch(): Promise<void> {
    await promisify(execFile)('touch', [mark]);
  }

  @Source({ name: 'echo', version: String }) async echo(): Promise<string> {
    return execSync('echo hello', { encoding: 'utf8' });
  }
}

let lab: Lab;

beforeAll(async () => {
  fs.writeFileSync(script, `require('fs').writeFileSync(${JSON.stringify(mark)}, ''); process.disconnect();`);
  const log = (...parts) => logs.push(parts.join(' '));
  lab = await startScriptedApp({ providers: [Tools], logger: { log() {}, error: log, warn: log } });
});
afterAll(async () => {
  await lab.close();
  fs.rmSync(folder, { recursive: true });
});
beforeEach(() => {
  fs.rmSync(mark, { force: true });
  logs.length = 0;
});

describe.each<[string, () => Promise<unknown>]>([
  ['spawn', () => once(spawn('touch', [mark]), 'close')],
  ['spawn with shared streams', () => once(spawn('touch', [mark], { stdio: 'inherit' }), 'close')],
  ['fork', () => once(fork(script, { execArgv: [] }), 'close')],
  [
    'exec',
    () => new Promise((resolve, reject) => exec(`touch ${mark}`, (e) => (e ? reject(e) : resolve(0)))),
  ],
  ['promisified exec', () => promisify(exec)(`touch ${mark}`)],
  ['promisified execFile', () => promisify(execFile)('touch', [mark])],
  ['execSync', async () => execSync(`touch ${mark}`)],
  ['execFileSync', async () => execFileSync('touch', [mark])],
  [
    'spawnSync',
    () => {
      const { error } = spawnSync('touch', [mark]);
      return error ? Promise.reject(error) : Promise.resolve();
    },
  ],
])('%s', (_name, call) => {
  it('fails with the refusal and blocks the plan, where a direct call starts the process', async () => {
    let caught;
    const handler = () => call().then(Boolean, (error) => void (caught = error.code));
    const plan = await lab.preview(handler);
    expect([blockers(plan), caught, fs.existsSync(mark)]).toEqual([
      ['undeclared_effect'],
      'undeclared_effect',
      false,
    ]);
    expect(logs).toEqual([expect.stringContaining('processes.test.ts')]);
    await lab.direct(handler).expect(201);
    expect(fs.existsSync(mark)).toBe(true);
  });

  it('is stopped in execute too', async () => {
    const plan = await lab.preview((_db, { mode }) => mode === 'execute' && call().catch(() => 'ignored'));
    await lab.execute(plan).expect(409);
    expect(fs.existsSync(mark)).toBe(false);
  });
});

it('closes a refused process that is written to, signalled and has no error listener', async () => {
  let output;
  const plan = await lab.preview(async () => {
    const child = fork(script, { silent: true });
    child.stdin!.end('input');
    child.send('message');
    child.kill(0);
    [output] = await Promise.all([text(child.stdout!), new Promise((resolve) => child.on('close', resolve))]);
  });
  expect([blockers(plan), output]).toEqual([['undeclared_effect'], '']);
});

it('lets an effect and a source start processes', async () => {
  const tools = lab.app.get(Tools);
  const plan = await lab.preview(() => tools.touch().then(() => tools.echo()));
  expect([blockers(plan), fs.existsSync(mark)]).toEqual([[], false]);
  const { body } = await lab.execute(plan).expect(200);
  expect([body.result.body.returned, fs.existsSync(mark)]).toEqual(['hello\n', true]);
});

it('lets a run write to a process that was started outside it', async () => {
  const child = spawn('cat');
  const output = text(child.stdout);
  const plan = await lab.preview(() => void child.stdin.end('logged'));
  expect([blockers(plan), await output]).toEqual([[], 'logged']);
});

describe('a late process', () => {
  const tee = () => {
    const running = promisify(execFile)('tee', [mark]);
    running.child.stdin!.end('late');
    return running;
  };

  it('runs once the execution has committed', async () => {
    expect(await callLate(lab, tee, { commits: true })).toMatchObject({ value: { stdout: 'late' } });
    expect(fs.readFileSync(mark, 'utf8')).toBe('late');
  });

  it('fails if it has not', async () => {
    expect(await callLate(lab, tee, { commits: false })).toMatchObject({ reason: { code: 'run_ended' } });
    expect(fs.existsSync(mark)).toBe(false);
  });
});
