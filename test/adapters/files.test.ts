import { Injectable } from '@nestjs/common';
import { Effect, Source } from 'nestjs-plannable';
import { once } from 'node:events';
import fs from 'node:fs';
import fsp, { rm as earlyRm, writeFile as earlyWriteFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { runInThisContext } from 'node:vm';
import { CHANGES } from '../../lib/adapters/files/changes.js';
import { nodeBinding } from '../../lib/adapters/node-binding.js';
import { blockers, outline, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { callLate } from './late-call.js';

const { env } = runInThisContext('process');
const { TMPDIR } = env;
const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'files-')));
const at = (path: string) => join(root, path);
/** As on macOS, the temporary folder is reached through a link. */
const temp = (path: string) => `${at('temp-link')}/${path}`;
const kept = at('data/kept.txt');
const fresh = at('data/fresh.txt');
const logs: string[] = [];

@Injectable()
class Storage {
  @Effect() async remove(path: string): Promise<void> {
    await fsp.unlink(path);
  }

  @Source({ name: 'download', version: String }) async download(path: string): Promise<string> {
    await fsp.writeFile(path, 'downloaded');
    return 'done';
  }
}

/** Every entry below the root, with its mode and content, and for a file its modification time. */
function disk(folder = root, times = true): Record<string, unknown> {
  const entries = fs.readdirSync(folder).map((name) => {
    const path = join(folder, name);
    const stats = fs.lstatSync(path);
    if (stats.isSymbolicLink()) return [name, fs.readlinkSync(path)];
    if (stats.isDirectory()) return [name, [stats.mode, disk(path, times)]];
    return [name, [stats.mode, stats.nlink, times && stats.mtimeMs, fs.readFileSync(path, 'utf8')]];
  });
  return Object.fromEntries(entries);
}

function resetDisk() {
  for (const name of fs.readdirSync(root)) fs.rmSync(at(name), { recursive: true });
  for (const folder of ['data/empty', 'data/nested', 'temp/shared', 'logs'])
    fs.mkdirSync(at(folder), { recursive: true });
  for (const file of ['data/kept.txt', 'data/nested/deep.txt', 'temp/old.txt', 'logs/old.log'])
    fs.writeFileSync(at(file), file);
  fs.symlinkSync(at('temp'), at('temp-link'));
}

let lab: Lab;
let before;

beforeAll(async () => {
  const log = (...parts) => logs.push(parts.join(' '));
  lab = await startScriptedApp({
    providers: [Storage],
    options: { allowPaths: [relative(process.cwd(), at('logs')), at('audit/today.log')] },
    logger: { log() {}, error: log, warn: log },
  });
  env.TMPDIR = at('temp-link');
});
afterAll(async () => {
  if (TMPDIR === undefined) delete env.TMPDIR;
  else env.TMPDIR = TMPDIR;
  await lab.close();
  fs.rmSync(root, { recursive: true });
});
beforeEach(() => {
  resetDisk();
  before = disk();
  logs.length = 0;
});

const FORMS: [string, (method: string, ...args) => Promise<unknown>][] = [
  ['synchronous', async (method, ...args) => fs[`${method}Sync`](...args)],
  ['callback', (method, ...args) => promisify(fs[method])(...args)],
  ['promise', (method, ...args) => fsp[method](...args)],
];

async function expectStopped(handler) {
  const plan = await lab.preview(() => handler().catch(() => 'ignored'));
  expect(blockers(plan)).toEqual(['undeclared_effect']);
  expect(JSON.stringify(plan)).not.toContain(root);
  expect(logs.join()).toContain(`It was for ${root}`);
  expect(disk()).toEqual(before);
}

describe.each(FORMS)('the %s form', (_form, call) => {
  it.each<[string, string, ...unknown[]]>([
    ['an existing file', 'writeFile', kept, 'x'],
    ['a new file', 'writeFile', fresh, Buffer.from('x')],
    ['a Buffer path', 'writeFile', Buffer.from(kept), 'x'],
    ['a URL', 'unlink', pathToFileURL(kept)],
    ['a relative path', 'appendFile', relative(process.cwd(), kept), 'x'],
    ['a path that leaves the temporary folder', 'writeFile', temp('../data/fresh.txt'), 'x'],
    ['an older temporary file', 'appendFile', temp('old.txt'), 'x'],
    ['an older temporary file', 'unlink', temp('old.txt')],
    ['an older temporary folder', 'rmdir', temp('shared')],
    ['a file that it would empty', 'readFile', kept, { flag: 'w+', encoding: 'utf8' }],
    ['a file, for writing', 'open', kept, 'r+'],
    ['a file', 'truncate', kept],
    ['a file', 'rm', kept, { force: true }],
    ['a tree', 'rm', at('data'), { recursive: true, maxRetries: 3 }],
    ['a file, into the temporary folder', 'rename', kept, temp('moved.txt')],
    ['a folder', 'mkdir', at('data/new')],
    ['folders', 'mkdir', at('data/a/b'), { recursive: true }],
    ['folders on the way to the temporary one', 'mkdir', `${at('new')}/../temp/a`, { recursive: true }],
    ['a folder elsewhere', 'mkdtemp', at('data/new-')],
    ['a file', 'chmod', kept, 0o600],
    ['a file', 'chown', kept, process.getuid!(), process.getgid!()],
    ['a file', 'utimes', kept, 1, 1],
    ['a link', 'lutimes', at('temp-link'), 1, 1],
    ['a file, from the temporary folder', 'link', kept, temp('hard')],
    ['a new link', 'symlink', kept, fresh],
    ['one file onto another', 'copyFile', temp('old.txt'), kept],
    ['one file onto another', 'cp', temp('old.txt'), kept],
    ['a file into new folders', 'cp', kept, at('data/a/b/copy.txt')],
    ['a tree', 'cp', at('data'), at('copy'), { recursive: true }],
    ['a tree into a folder', 'cp', at('data/nested'), at('data/empty'), { recursive: true }],
    ['a name that only starts like an allowed one', 'writeFile', at('logs.txt'), 'x'],
  ])('is stopped for %s: %s', (_what, method, ...args) => expectStopped(() => call(method, ...args)));

  it.each<[string, string, ...unknown[]]>([
    ['a read', 'readFile', kept, 'utf8'],
    ['folders that exist', 'mkdir', at('data/nested'), { recursive: true }],
    ['a folder that exists', 'mkdir', at('data')],
    ['a missing file', 'rm', fresh, { force: true, recursive: true }],
    ['a missing file', 'unlink', fresh],
    ['a file that must be new', 'writeFile', kept, 'x', { flag: 'wx' }],
    ['the null device', 'writeFile', '/dev/null', 'x'],
  ])(
    'answers as a direct call does when nothing would change, for %s: %s',
    async (_what, method, ...args) => {
      const handler = () => call(method, ...args).catch((error) => error.code);
      const { body } = await lab.direct(handler).expect(201);
      expect((await lab.run(handler)).returned).toEqual(body.returned);
      expect(disk()).toEqual(before);
    },
  );

  const useTemporaryFiles = async () => {
    const scratch = (await call('mkdtemp', temp('scratch-'))) as string;
    await call('writeFile', join(scratch, 'a'), 'one');
    await call('appendFile', join(scratch, 'a'), ' two');
    await call('chmod', join(scratch, 'a'), 0o600);
    await call('mkdir', temp('job/out'), { recursive: true });
    await call('rename', join(scratch, 'a'), temp('job/out/b'));
    await call('cp', at('data'), temp('job/copies/data'), { recursive: true });
    await call('cp', kept, temp('job/copies/data/nested/deep.txt'));
    await call('rm', temp('job/copies/data/empty'), { recursive: true });
    await call('cp', at('data'), temp('gone'), { recursive: true });
    await call('rm', temp('gone'), { recursive: true });
    await call('rename', temp('job'), temp('done'));
    await call('symlink', kept, temp('done/link'));
    await call('copyFile', kept, temp('shared/copy'));
    await call('rm', scratch, { recursive: true });
    return call('readFile', temp('done/out/b'), 'utf8');
  };

  it('may use new temporary files, which a preview removes and an execute leaves as the direct call does', async () => {
    const plan = await lab.preview(useTemporaryFiles);
    expect([blockers(plan), disk(), logs]).toEqual([[], before, []]);
    const { body } = await lab.execute(plan).expect(200);
    const executed = disk(root, false);
    resetDisk();
    await lab.direct(useTemporaryFiles).expect(201, body.result.body);
    expect(executed).toEqual(disk(root, false));
  });

  it.each<[string, string, (link: string) => [string, ...unknown[]]]>([
    ['a file', kept, (link) => ['writeFile', link, 'x']],
    ['a missing file', fresh, (link) => ['writeFile', link, 'x']],
    ['a folder', at('data'), (link) => ['unlink', `${link}/kept.txt`]],
    ['a folder, and then up', at('data/nested'), (link) => ['writeFile', `${link}/../fresh.txt`, 'x']],
    ['a folder, with a slash', at('data'), (link) => ['rm', `${link}/`, { recursive: true }]],
  ])('is stopped from following its own link to %s', (_what, target, through) =>
    expectStopped(async () => {
      const link = join(fs.mkdtempSync(temp('own-')), 'link');
      fs.symlinkSync(target, link);
      await call(...through(link));
    }),
  );
});

const withHandle = (use) => async () => {
  const handle = await fsp.open(kept, 'r');
  await use(handle).finally(() => handle.close());
};

it.each<[string, () => Promise<unknown>]>([
  ['rm, imported before start-up', () => earlyRm(at('data'), { recursive: true })],
  ['writeFile, imported before start-up', () => earlyWriteFile(kept, 'x')],
  ['a stream', () => pipeline(Readable.from(['x']), fs.createWriteStream(kept))],
  ['a stream with no error listener', async () => void fs.createWriteStream(kept).end('x')],
  ['a call that is not awaited', async () => void fsp.unlink(kept)],
  ['chmod through a handle for reading', withHandle((handle) => handle.chmod(0o600))],
  ['utimes through a handle for reading', withHandle((handle) => handle.utimes(1, 1))],
  ['truncate through a handle for reading', withHandle((handle) => handle.truncate())],
  ['fchmod through its descriptor', withHandle(async ({ fd }) => fs.fchmodSync(fd, 0o600))],
  [
    'moving a temporary file out',
    () => fsp.writeFile(temp('upload'), 'x').then(() => fsp.rename(temp('upload'), fresh)),
  ],
  [
    'moving a temporary file onto an older one',
    () => fsp.writeFile(temp('upload'), 'x').then(() => fsp.rename(temp('upload'), temp('old.txt'))),
  ],
])('stops %s', (_name, handler) => expectStopped(handler));

it('names the call site in the log and the ways out in the repair, and has no work left to wait for', async () => {
  const plan = await lab.preview(function forgetfulHandler() {
    fs.unlink(kept, () => {});
  });
  expect(logs).toEqual([expect.stringContaining('forgetfulHandler')]);
  expect(plan.validation).toMatchObject([{ repair: expect.stringMatching(/@Effect.*allowPaths/) }]);
  expect(JSON.stringify(plan.assumptions)).not.toContain('timer or a job');
});

describe('a handler that deletes a row and its file', () => {
  const reset = () => lab.reset('CREATE TABLE upload (id int PRIMARY KEY); INSERT INTO upload VALUES (1)');
  const state = async () => [await lab.dataSource.query('TABLE upload'), disk(root, false)];
  const deleting = (remove) => async (db) => {
    await db.query('DELETE FROM upload');
    await remove(kept);
  };
  beforeEach(reset);

  it('is blocked, with the file intact', async () => {
    const plan = await lab.preview(deleting(fsp.unlink));
    expect([blockers(plan), disk()]).toEqual([['undeclared_effect'], before]);
  });

  it('leaves what the direct call leaves once the removal is an effect', async () => {
    const handler = deleting((path) => lab.app.get(Storage).remove(path));
    const plan = await lab.preview(handler);
    expect([outline(plan), disk()]).toEqual([['delete upload x1'], before]);
    await lab.execute(plan).expect(200);
    const executed = await state();
    await reset();
    resetDisk();
    await lab.direct(handler).expect(201);
    expect(executed).toEqual(await state());
  });
});

it('removes the temporary files of an execution that does not commit', async () => {
  const plan = await lab.preview(async (_db, { mode }) => {
    await pipeline(Readable.from(['x']), fs.createWriteStream(temp('report.csv')));
    if (mode === 'execute') await fsp.unlink(kept).catch(() => 'ignored');
  });
  await lab.execute(plan).expect(409);
  expect(disk()).toEqual(before);
});

it("keeps another request's files in a temporary folder that a preview made, and under a name that it gave up", async () => {
  let started, finish;
  const running = new Promise((resolve) => (started = resolve));
  const previewing = lab.preview(async () => {
    await fsp.writeFile(temp('exports/theirs'), 'x').catch(() => 'There is no folder yet.');
    fs.mkdirSync(temp('exports'));
    for (const name of ['mine', 'reused']) fs.writeFileSync(temp(`exports/${name}`), 'x');
    fs.unlinkSync(temp('exports/reused'));
    await new Promise((resolve) => started((finish = resolve)));
  });
  await running;
  for (const name of ['reused', 'theirs']) fs.writeFileSync(temp(`exports/${name}`), 'x');
  finish();
  expect([blockers(await previewing), fs.readdirSync(temp('exports'))]).toEqual([[], ['reused', 'theirs']]);
});

it("lets through allowPaths, a logger's descriptor, a source and compilers' caches, and keeps what they wrote", async () => {
  const logger = fs.createWriteStream(at('data/app.log'));
  await once(logger, 'ready');
  const caches = [at('node_modules/.cache/compiled'), temp('jest_0/compiled')];
  fs.mkdirSync(at('node_modules'));
  const plan = await lab.preview(async () => {
    await new Promise((resolve) => logger.write('logged', resolve));
    await fsp.rename(at('logs/old.log'), at('logs/older.log'));
    await fsp.mkdir(at('audit'), { recursive: true });
    await fsp.appendFile(at('audit/today.log'), 'audited');
    await lab.app.get(Storage).download(fresh);
    for (const cache of caches) fs.cpSync(kept, cache);
  });
  logger.close();
  expect(blockers(plan)).toEqual([]);
  const written = [at('data/app.log'), at('logs/older.log'), at('audit/today.log'), fresh, ...caches];
  expect(written.map((path) => fs.readFileSync(path, 'utf8')).join()).toBe(
    'logged,logs/old.log,audited,downloaded,data/kept.txt,data/kept.txt',
  );
});

it('makes no temporary file for a preview that has ended', async () => {
  let open, late;
  const gate = new Promise((resolve) => (open = resolve));
  await lab.preview(() => void (late = gate.then(() => fsp.writeFile(temp('late'), 'x'))));
  open();
  await expect(late).rejects.toMatchObject({ code: 'undeclared_effect' });
  expect(disk()).toEqual(before);
});

describe.each(FORMS.slice(1))('a late call in the %s form', (_form, call) => {
  const write = () => Promise.all([fresh, temp('late')].map((path) => call('writeFile', path, 'late')));

  it('is made once the execution has committed', async () => {
    expect(await callLate(lab, write, { commits: true })).toMatchObject({ status: 'fulfilled' });
    expect([fresh, temp('late')].map((path) => fs.readFileSync(path, 'utf8'))).toEqual(['late', 'late']);
  });

  it('is rejected if it has not', async () => {
    expect(await callLate(lab, write, { commits: false })).toMatchObject({ reason: { code: 'run_ended' } });
    expect(disk()).toEqual(before);
  });
});

it("knows every method of this Node's binding", () => {
  const harmless =
    /^(access|close|existsSync|read(Buffers|dir|link)?|realpath|f(data)?sync|[fl]?stat(fs)?|internalModule\w+|legacyMainResolve|getFormatOf\w+|[A-Z]\w+)$/;
  const throughDescriptor = /^(write(Buffers?|String)|f(chmod|chown|utimes|truncate))$/;
  const unknown = Object.entries(nodeBinding('fs', []))
    .filter(([name, value]) => typeof value === 'function' && !(name in CHANGES) && name !== 'cpSyncCopyDir')
    .filter(([name]) => !harmless.test(name) && !throughDescriptor.test(name));
  expect(unknown).toEqual([]);
});

it.each([
  ['a binding', 'absent', []],
  ['a method', 'fs', ['absent']],
])('refuses to run on a Node that lacks %s', (_what, name, methods) => {
  expect(() => nodeBinding(name, methods)).toThrow('cannot keep a preview from changing files');
});
