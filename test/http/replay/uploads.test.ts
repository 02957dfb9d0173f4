import { createHash, randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import {
  createWriteStream,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { readFile, realpath, rename, unlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { runInThisContext } from 'node:vm';
import fastifyMultipart from '@fastify/multipart';
import {
  Body,
  Controller,
  Inject,
  MaxFileSizeValidator,
  ParseFilePipe,
  Post,
  Req,
  UploadedFile,
  UploadedFiles,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import * as onExpress from '@nestjs/platform-express';
import * as onFastify from '@nestjs/platform-fastify/multipart';
import multer from 'multer';
import { Plannable } from 'nestjs-plannable';
import { PlanClient } from 'nestjs-plannable/client';
import { verifyOperation } from 'nestjs-plannable/testing';
import { Column, DataSource, Entity, PrimaryGeneratedColumn } from 'typeorm';
import { NameGuard, startApp, type TestApp } from '../../support/app.js';
import { hasServer } from '../../support/database.js';
import { blockers } from '../../support/scripted-app.js';
import { until } from '../../support/until.js';

@Entity('attachment')
class Attachment {
  @PrimaryGeneratedColumn() id: number;
  @Column('text') title: string;
  @Column('text') digest: string;
  @Column('text', { nullable: true }) file: string | null;
}

/** The temporary folder is moved during the tests, so that the app's own folder is outside it. */
const ROOT = mkdtempSync(path.join(tmpdir(), 'uploads-'));
const [FOLDER, TEMPORARY] = [path.join(ROOT, 'uploads'), path.join(ROOT, 'temporary')];
const stored = () => readdirSync(FOLDER);

/** Every byte value, and more than a stream holds at once. */
const BYTES = randomBytes(300_000);
const digestOf = (bytes: Buffer) => createHash('sha256').update(bytes).digest('hex');

let onHandle: (dataSource: DataSource) => unknown;

const byOwnName = (diskStorage) =>
  diskStorage({ destination: FOLDER, filename: (_request, file, done) => done(null, file.originalname) });

function controllerFor({ FileInterceptor, FilesInterceptor }, diskStorage) {
  @Controller()
  @UseGuards(NameGuard)
  class AttachmentsController {
    constructor(@Inject(DataSource) private readonly dataSource: DataSource) {}

    async save(title: string, bytes: Buffer, file: string | null = null) {
      await this.dataSource.manager.insert(Attachment, { title, digest: digestOf(bytes), file });
      await onHandle(this.dataSource);
    }

    @Post('memory')
    @UseInterceptors(FileInterceptor('file'))
    @Plannable({ show: [Attachment] })
    memory(@UploadedFile() file, @Body('title') title: string) {
      return this.save(title, file.buffer);
    }

    @Post('disk')
    @UseInterceptors(FilesInterceptor('file', 2, { dest: FOLDER }))
    @Plannable({ show: [Attachment] })
    async disk(@UploadedFiles() files, @Body('title') title: string) {
      for (const file of files) await this.save(title, await readFile(file.path), file.filename);
    }

    @Post('named')
    @UseInterceptors(FileInterceptor('file', { storage: byOwnName(diskStorage) }))
    @Plannable()
    async named(@UploadedFile() file) {
      await this.save('named', await readFile(file.path), file.filename);
    }

    @Post('small')
    @UseInterceptors(FileInterceptor('file', { dest: FOLDER }))
    @Plannable()
    small(
      @UploadedFile(new ParseFilePipe({ validators: [new MaxFileSizeValidator({ maxSize: 9 })] })) _file,
    ) {}

    @Post('import')
    @UseInterceptors(FileInterceptor('file', { dest: FOLDER }))
    @Plannable()
    async import(@UploadedFile() file) {
      await this.save('import', await readFile(file.path));
      await unlink(file.path);
    }

    @Post('sorted')
    @UseInterceptors(FileInterceptor('file', { dest: FOLDER }))
    @Plannable({ show: [Attachment] })
    async sorted(@UploadedFile() file) {
      const target = path.join(FOLDER, 'a', 'b', file.originalname);
      mkdirSync(path.dirname(target), { recursive: true });
      await rename(file.path, target);
      const seen = [existsSync(file.path), statSync(target).size, readdirSync(path.dirname(target))];
      await this.save(seen.join(), await readFile(await realpath(target)), path.relative(FOLDER, target));
    }

    @Post('unrelated')
    @Plannable()
    unrelated() {
      writeFileSync(path.join(FOLDER, 'marker'), '');
    }

    @Post('early')
    @Plannable()
    async early(@Req() { file }) {
      await this.save('early', await readFile(file.path), file.filename);
    }

    @Post('piped')
    @Plannable()
    async piped(@Req() request) {
      const name = randomUUID();
      await pipeline((await request.file()).file, createWriteStream(path.join(FOLDER, name)));
      await this.save('piped', await readFile(path.join(FOLDER, name)), name);
    }

    @Post('saved')
    @Plannable()
    async saved(@Req() request) {
      const { files } = await request.saveRequestFiles();
      await this.save('saved', await readFile(files[0].filepath));
    }

    @Post('attached')
    @Plannable()
    async attached(@Body() { title, file }) {
      await this.save(title.value, await file.toBuffer());
    }
  }
  return AttachmentsController;
}

let app: TestApp;

const rows = () => app.dataSource.manager.find(Attachment, { order: { id: 'ASC' } });
const upload = (route: string, title = 'Résumé', bytes = BYTES) =>
  app.http.post(route).field('title', title).attach('file', bytes, 'cv.bin');
function form(): FormData {
  const data = new FormData();
  data.set('title', 'Résumé');
  data.set('file', new Blob([BYTES]), 'cv.bin');
  return data;
}
const execute = (plan) => app.http.post(plan.links.execute);

/** Previews an upload, and checks that it is ready and has left nothing. */
async function preview(request: ReturnType<typeof upload>) {
  const { body: plan } = await request.expect(200);
  expect([blockers(plan), await rows(), stored()]).toEqual([[], [], []]);
  return plan;
}

async function expectStoredOnce() {
  const [row, ...others] = await rows();
  expect([row.digest, others, stored()]).toEqual([digestOf(BYTES), [], [row.file]]);
  expect(digestOf(readFileSync(path.join(FOLDER, row.file!)))).toBe(row.digest);
}

function useApp(setup: () => object) {
  beforeAll(async () => {
    app = await startApp({ entities: [Attachment], options: { limits: { body: 2 ** 20 } }, ...setup() });
  });
  afterAll(() => app.close());
  beforeEach(async () => {
    onHandle = () => {};
    await app.dataSource.query('TRUNCATE attachment');
    rmSync(FOLDER, { recursive: true, force: true });
    mkdirSync(FOLDER, { recursive: true });
  });
}

// Jest gives each test file a copy of the environment, which Node's own modules do not see.
const { env } = runInThisContext('process');
const { TMPDIR } = env;
beforeAll(() => mkdirSync((env.TMPDIR = TEMPORARY)));
afterAll(() => {
  if (TMPDIR === undefined) delete env.TMPDIR;
  else env.TMPDIR = TMPDIR;
  rmSync(ROOT, { recursive: true });
});

describe.each(['express', 'fastify'] as const)('an upload on %s', (platform) => {
  useApp(() => ({
    platform,
    controllers: [
      platform === 'express'
        ? controllerFor(onExpress, multer.diskStorage)
        : controllerFor(onFastify, onFastify.diskStorage),
    ],
    configure: (nest) =>
      platform === 'express' &&
      nest.use('/early', multer({ storage: byOwnName(multer.diskStorage) }).single('file')),
  }));

  it('is replayed intact from memory storage, and a UUID in a field is shown as a fact', async () => {
    const title = randomUUID();
    const plan = await preview(upload('/memory/plan', title));
    expect([plan.changes[0].rows[0].after.title, plan.effects]).toEqual([title, []]);
    await execute(plan).expect(200);
    expect(await rows()).toMatchObject([{ title, digest: digestOf(BYTES) }]);
  });

  it('is stored on disk only by the execution, under the names that its rows have', async () => {
    const plan = await preview(upload('/disk/plan').attach('file', Buffer.from('second'), 'b.txt'));
    expect(plan.effects).toMatchObject([{ type: 'file_stored', count: 2 }]);
    expect(plan.changes[0].rows[0].after).toMatchObject({
      title: 'Résumé',
      file: { $unknown: expect.any(String) },
    });
    await execute(plan).expect(200);
    await execute(plan).expect(200);
    const contents = (await rows()).map(({ file }) => digestOf(readFileSync(path.join(FOLDER, file!))));
    expect([contents, stored().length]).toEqual([[digestOf(BYTES), digestOf(Buffer.from('second'))], 2]);
  });

  it('is read again by a retry, and leaves one file', async () => {
    const plan = await preview(upload('/named/plan'));
    let tries = 0;
    await app.dataSource.query(`
      CREATE SEQUENCE tries;
      CREATE FUNCTION fail_once() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF nextval('tries') = 1 THEN RAISE serialization_failure; END IF; RETURN NEW; END $$;
      CREATE TRIGGER fail_once BEFORE INSERT ON plannable.execution FOR EACH ROW EXECUTE FUNCTION fail_once()`);
    onHandle = () => tries++;
    await execute(plan).expect(200);
    await app.dataSource.query('DROP FUNCTION fail_once CASCADE');
    expect(tries).toBe(2);
    await expectStoredOnce();
  });

  it('leaves no file when the execution is refused', async () => {
    const plan = await preview(upload('/named/plan'));
    onHandle = (dataSource) => dataSource.manager.insert(Attachment, { title: 'unplanned', digest: '' });
    expect((await execute(plan)).body.code).toBe('plan_diverged');
    expect([await rows(), stored()]).toEqual([[], []]);
  });

  it("is blocked by the app's own validation, with no file left", async () => {
    const { body: plan } = await upload('/small/plan').expect(200);
    expect([plan.status, plan.effects, stored()]).toEqual(['blocked', [], []]);
  });

  it('is blocked if its body is cut short', async () => {
    const { body: plan } = await app.http
      .post('/disk/plan')
      .type('multipart/form-data; boundary=b')
      .send('--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nhalf')
      .expect(200);
    expect([plan.status, stored()]).toEqual(['blocked', []]);
  });

  it('lists no file that the handler removes again', async () => {
    const plan = await preview(upload('/import/plan'));
    await execute(plan).expect(200);
    expect([plan.effects, stored(), (await rows()).length]).toEqual([[], [], 1]);
  });

  it('can be moved to a new folder and looked at, under the paths that the execution has', async () => {
    const plan = await preview(upload('/sorted/plan'));
    const row = { title: `false,${BYTES.length},cv.bin`, file: 'a/b/cv.bin' };
    expect([plan.changes[0].rows[0].after, plan.effects]).toMatchObject([row, [{ count: 1 }]]);
    await execute(plan).expect(200);
    expect([await rows(), digestOf(readFileSync(path.join(FOLDER, row.file)))]).toMatchObject([
      [row],
      digestOf(BYTES),
    ]);
  });

  const fixedNames = platform === 'express' ? ['/named', '/early'] : ['/named'];

  (hasServer ? describe : describe.skip)('beside another run (needs a server), one', () => {
    it.each(fixedNames)(
      'at %s is not in the real folder while a preview runs, and disturbs nobody',
      async (route) => {
        const [reached, released] = [new EventTarget(), new EventTarget()];
        onHandle = () => {
          onHandle = () => {};
          reached.dispatchEvent(new Event('done'));
          return once(released, 'done');
        };
        const first = upload(`${route}/plan`, 'a', Buffer.from('first')).then();
        await once(reached, 'done');
        await execute(await preview(upload(`${route}/plan`))).expect(200);
        released.dispatchEvent(new Event('done'));
        expect(blockers((await first).body)).toEqual([]);
        await expectStoredOnce();
        expect(readdirSync(TEMPORARY)).toEqual([]);
      },
    );
  });

  it.each(fixedNames)('at %s keeps a file that has taken its name since the preview', async (route) => {
    const plan = await preview(upload(`${route}/plan`));
    writeFileSync(path.join(FOLDER, 'cv.bin'), 'theirs');
    await execute(plan).expect(409);
    expect([await rows(), readFileSync(path.join(FOLDER, 'cv.bin'), 'utf8')]).toEqual([[], 'theirs']);
  });

  it.each(fixedNames)('at %s never overwrites a file in a preview', async (route) => {
    writeFileSync(path.join(FOLDER, 'cv.bin'), 'earlier');
    const { body: plan } = await upload(`${route}/plan`).expect(200);
    expect(plan.validation[0]).toMatchObject({
      code: 'undeclared_effect',
      repair: expect.stringContaining('new name'),
    });
    expect(readFileSync(path.join(FOLDER, 'cv.bin'), 'utf8')).toBe('earlier');
  });

  it('keeps the file that another request writes to the same name during a preview', async () => {
    const [reached, written] = [new EventTarget(), new EventTarget()];
    onHandle = () => {
      reached.dispatchEvent(new Event('done'));
      return once(written, 'done');
    };
    const previewed = upload('/named/plan').then();
    await once(reached, 'done');
    writeFileSync(path.join(FOLDER, 'cv.bin'), 'theirs');
    written.dispatchEvent(new Event('done'));
    await previewed;
    expect(readFileSync(path.join(FOLDER, 'cv.bin'), 'utf8')).toBe('theirs');
  });

  it('gives the same plan for the same form and key, whatever its boundary', async () => {
    const send = (bytes = BYTES) => upload('/memory/plan', 'a', bytes).set('Idempotency-Key', 'key');
    expect((await preview(send())).plan_id).toBe((await preview(send())).plan_id);
    expect((await send(Buffer.from('other'))).body.code).toBe('idempotency_key_reused');
  });

  it('is sent by the client as a FormData', async () => {
    const headers = { authorization: 'Bearer ada', 'content-type': 'application/json' };
    const client = new PlanClient({ baseUrl: app.url, headers });
    await client.execute(await client.preview('POST', '/named', { body: form() }));
    await expectStoredOnce();
  });

  it.each(['/memory', '/disk'])('keeps the laws at %s', (route) =>
    verifyOperation({
      app: app.app,
      request: () => ({
        method: 'POST',
        path: route,
        body: form(),
        headers: { authorization: 'Bearer ada' },
      }),
      numRuns: 1,
    }),
  );

  it('lets no route that does not read it create a file', async () => {
    const { body: plan } = await upload('/unrelated/plan').expect(200);
    expect([blockers(plan), stored()]).toEqual([['undeclared_effect'], []]);
  });

  it('is refused past limits.body', async () => {
    const { status, body } = await upload('/disk/plan', 'a', Buffer.alloc(2 ** 20));
    expect([status, body.code, stored()]).toEqual([413, 'body_too_large', []]);
  });

  if (platform === 'express') {
    it('is removed again if middleware stored it for a preview', async () => {
      await execute(await preview(upload('/early/plan'))).expect(200);
      await expectStoredOnce();
    });

    it('is removed again if middleware stored it and a guard refused the preview', async () => {
      await upload('/early/plan').set('Authorization', '').expect(401);
      expect([stored(), readdirSync(TEMPORARY)]).toEqual([[], []]);
    });
  } else {
    it('can be piped to a file by the handler', async () => {
      await execute(await preview(upload('/piped/plan'))).expect(200);
      await expectStoredOnce();
    });

    it('can be read with saveRequestFiles', async () => {
      await execute(await preview(upload('/saved/plan'))).expect(200);
      expect(await rows()).toMatchObject([{ digest: digestOf(BYTES) }]);
      await until(() => readdirSync(TEMPORARY).length === 0);
    });
  }
});

describe('with attachFieldsToBody', () => {
  useApp(() => ({
    platform: 'fastify',
    controllers: [controllerFor(onFastify, onFastify.diskStorage)],
    configure: (nest) => nest.register(fastifyMultipart, { attachFieldsToBody: true }),
  }));

  it('replays an upload that a hook has parsed', async () => {
    await execute(await preview(upload('/attached/plan'))).expect(200);
    expect(await rows()).toMatchObject([{ title: 'Résumé', digest: digestOf(BYTES) }]);
  });
});
