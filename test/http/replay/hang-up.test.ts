import { Controller, Post, UseGuards } from '@nestjs/common';
import { Plannable } from 'nestjs-plannable';
import { EventEmitter, once } from 'node:events';
import { request } from 'node:http';
import { setImmediate } from 'node:timers/promises';
import { DataSource } from 'typeorm';
import { NameGuard } from '../../support/app.js';
import { Note, notesApp, PLATFORMS, ready, texts } from '../../support/notes-app.js';

const handler = new EventEmitter();
let gate: Promise<unknown> | undefined;

@Controller('notes')
@UseGuards(NameGuard)
class NotesController {
  constructor(private readonly db: DataSource) {}

  @Post()
  @Plannable()
  async create() {
    await this.db.manager.insert(Note, { text: 'before' });
    handler.emit('halfway');
    await gate;
    await this.db.manager.insert(Note, { text: 'after' });
  }
}

describe.each(PLATFORMS)('a client that hangs up on %s', (platform) => {
  const logged: unknown[] = [];
  const keep = (line) => logged.push(line);
  const app = notesApp({
    platform,
    controllers: [NotesController],
    logger: { log() {}, warn: keep, error: keep },
  });
  beforeEach(() => void (logged.length = 0));

  /** Sends a request, and resolves once the server has seen its connection close. */
  async function hangUp(path, when, headers = {}) {
    const arrived = once(app.app.getHttpServer(), 'request');
    const client = request(app.url + path, {
      method: 'POST',
      agent: false,
      headers: { authorization: 'Bearer ada', 'content-length': 0, ...headers },
    });
    client.on('error', () => undefined).flushHeaders();
    const [[, response]] = await Promise.all([arrived, when]);
    client.destroy();
    await once(response, 'close');
    await setImmediate();
  }

  async function hangUpHalfway(path) {
    gate = once(handler, 'go');
    await hangUp(path, once(handler, 'halfway'));
    handler.emit('go');
  }

  async function expectNothingLeft() {
    const pool = app.dataSource.driver['master'];
    while (pool.idleCount < pool.totalCount) await setImmediate();
    const open = await app.dataSource.query(
      `SELECT mode FROM pg_locks WHERE relation = 'note'::regclass
         AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`,
    );
    expect([open, logged]).toEqual([[], []]);
  }

  it('while sending its body leaves nothing, not even an error in the log', async () => {
    await hangUp('/notes/plan', undefined, { 'content-length': 100 });
    await expectNothingLeft();
  });

  it('during a preview leaves no write, lock or connection', async () => {
    await hangUpHalfway('/notes/plan');
    await expectNothingLeft();
    expect(await texts(app)).toEqual([]);
  });

  it('during an execution gets the whole plan done once, and the result on asking again', async () => {
    const { links } = await ready(app, app.http.post('/notes/plan'));
    await hangUpHalfway(links.execute);
    const { body } = await app.http.post(links.execute).expect(200);
    await expectNothingLeft();
    expect([body.replayed, await texts(app)]).toEqual([true, ['before', 'after']]);
  });
});
