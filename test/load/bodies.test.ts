import { request, type ClientRequest, type IncomingMessage } from 'node:http';
import { connect } from 'node:http2';
import { buffer, json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { gzipSync } from 'node:zlib';
import { Body, Controller, Post, Req, UseGuards } from '@nestjs/common';
import { Plannable } from 'nestjs-plannable';
import { NameGuard, startApp, type TestApp } from '../support/app.js';
import { PLATFORMS } from '../support/notes-app.js';
import { until } from '../support/until.js';

const MB = 2 ** 20;
const LARGE = Buffer.alloc(15 * MB, ' ');
const ADA = { authorization: 'Bearer ada' };
const JSON_TYPE = { 'content-type': 'application/json' };
const BYTES_TYPE = { 'content-type': 'application/octet-stream' };

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

async function bufferedBytes() {
  // Buffers are freed in the background, after the collection that finds them.
  for (let round = 0; round < 3; round++)
    await new Promise((resolve) => setImmediate(resolve, collectGarbage()));
  return process.memoryUsage().arrayBuffers;
}

@Controller()
@UseGuards(NameGuard)
class UploadsController {
  @Post('echo')
  @Plannable()
  echo(@Body() body) {
    return body;
  }

  @Post('stream')
  @Plannable()
  async stream(@Req() incoming) {
    return { length: (await buffer(incoming.raw ?? incoming)).length };
  }
}

describe.each(PLATFORMS)('on %s', (platform) => {
  let app: TestApp;
  const open: ClientRequest[] = [];
  const received: IncomingMessage[] = [];

  beforeAll(async () => {
    app = await startApp({
      platform,
      controllers: [UploadsController],
      configure: (nest) =>
        nest
          .getHttpAdapter()
          .getInstance()
          .addContentTypeParser?.(BYTES_TYPE['content-type'], (_request, _body, done) => done(null)),
    });
    app.app.getHttpServer().on('request', (incoming) => received.push(incoming));
  });
  afterEach(() => {
    for (const upload of open.splice(0)) upload.destroy();
    received.length = 0;
  });
  afterAll(() => app.close());

  /** Starts a request, and leaves its body to the test. */
  function begin(path: string, headers: object) {
    const upload = request(app.url + path, { method: 'POST', headers: { ...headers }, agent: false });
    open.push(upload);
    const answer = new Promise<IncomingMessage>((resolve, reject) =>
      upload.on('response', resolve).on('error', reject),
    ).then(async (response) => ({ status: response.statusCode, body: Object(await json(response)) }));
    answer.catch(() => {});
    upload.flushHeaders();
    return { upload, answer };
  }

  const resultOf = async ({ body: plan }) =>
    (await app.http.post(plan.links.execute).expect(200)).body.result.body;

  it.each([
    ['of a stated length', { 'content-length': LARGE.length + 1 }],
    ['in chunks', {}],
  ])("keeps nothing of 40 bodies %s that are over the app's own limit", async (_name, framing) => {
    const before = await bufferedBytes();
    const uploads = Array.from({ length: 40 }, () => begin('/echo/plan', { ...JSON_TYPE, ...framing }));
    await Promise.all(uploads.map(({ upload }) => new Promise((resolve) => upload.write(LARGE, resolve))));
    expect((await bufferedBytes()) - before).toBeLessThan(100 * MB);
    for (const { upload } of uploads) upload.end(' ');
    for (const { answer } of uploads) expect((await answer).status).toBe(413);
  });

  it("gives a guard's refusal without waiting for a body that the app does not parse", async () => {
    const { upload, answer } = begin('/stream/plan', { ...BYTES_TYPE, 'content-length': LARGE.length });
    upload.write('x');
    expect((await answer).status).toBe(401);
  });

  it('refuses a length over limits.body before any of the body is sent', async () => {
    const { answer } = begin('/stream/plan', { ...ADA, ...BYTES_TYPE, 'content-length': 17 * MB });
    expect(await answer).toMatchObject({ status: 413, body: { code: 'body_too_large' } });
  });

  it.each([
    ['of a stated length', { 'content-length': 3 * LARGE.length }],
    ['in chunks', {}],
  ])(
    'lets a client finish sending a body %s that is over limits.body, and read the refusal',
    async (_name, framing) => {
      const { upload, answer } = begin('/stream/plan', { ...ADA, ...BYTES_TYPE, ...framing });
      for (let part = 0; part < 3; part++) upload.write(LARGE);
      upload.end();
      expect(await answer).toMatchObject({ status: 413, body: { code: 'body_too_large' } });
    },
  );

  it('stores the whole of a body that only the handler reads', async () => {
    const { upload, answer } = begin('/stream/plan', { ...ADA, ...BYTES_TYPE });
    upload.end(LARGE.subarray(0, 3 * MB));
    expect(await resultOf(await answer)).toEqual({ length: 3 * MB });
  });

  it('gives a body in chunks the same plan as one of a stated length', async () => {
    const headers = { ...ADA, ...JSON_TYPE, 'idempotency-key': 'once' };
    const chunked = begin('/echo/plan', headers);
    chunked.upload.write('{"a":');
    chunked.upload.end('1}');
    const { body: plan } = await chunked.answer;
    const stated = begin('/echo/plan', { ...headers, 'content-length': 7 });
    stated.upload.end('{"a":1}');
    expect((await stated.answer).body.plan_id).toBe(plan.plan_id);
    expect(await resultOf({ body: plan })).toEqual({ a: 1 });
  });

  it('answers a compressed body as the direct call does', async () => {
    const statuses: unknown[] = [];
    for (const path of ['/echo', '/echo/plan']) {
      const { upload, answer } = begin(path, { ...JSON_TYPE, 'content-encoding': 'gzip' });
      upload.end(gzipSync(LARGE));
      statuses.push((await answer).status);
    }
    expect(statuses[1]).toBe(statuses[0]);
  });

  it.each([
    ['/echo/plan', JSON_TYPE],
    ['/stream/plan', BYTES_TYPE],
  ])('stores no plan for a client that hangs up in the middle of its body to %s', async (path, type) => {
    const plans = () => app.dataSource.query('SELECT id FROM plannable.plan ORDER BY id');
    const before = await plans();
    const { upload } = begin(path, { ...ADA, ...type, 'content-length': 100 });
    upload.write('{}');
    await until(() => received[0]?.readableDidRead);
    upload.destroy();
    await until(() => received[0].destroyed);
    expect(await plans()).toEqual(before);
  });
});

it("does not count a slow upload against the time of the app's middleware", async () => {
  const app = await startApp({ controllers: [UploadsController], options: { limits: { duration: 1000 } } });
  const upload = request(`${app.url}/echo/plan`, {
    method: 'POST',
    headers: { ...ADA, ...JSON_TYPE },
    agent: false,
  });
  const answer = new Promise<IncomingMessage>((resolve) => upload.on('response', resolve));
  for (const character of '{"slow":"body"}') {
    upload.write(character);
    await sleep(100);
  }
  upload.end();
  expect(await json(await answer).finally(app.close)).toMatchObject({ status: 'ready' });
});

it('previews, refuses and executes over HTTP/2, where a body need not be announced', async () => {
  const app = await startApp({
    platform: 'fastify',
    fastify: { http2: true },
    controllers: [UploadsController],
  });
  const session = connect(app.url, { maxSessionMemory: 100 });
  const post = async (path: string, headers = {}, body?: string | Buffer) =>
    Object(await json(session.request({ ':method': 'POST', ':path': path, ...ADA, ...headers }).end(body)));
  try {
    const plan = await post('/echo/plan', JSON_TYPE, '{"a":1}');
    expect((await post(plan.links.execute)).result.body).toEqual({ a: 1 });
    expect((await post('/echo/plan')).status).toBe('ready');
    expect((await post('/echo/plan', JSON_TYPE, LARGE)).statusCode).toBe(413);
    const tooLarge = Buffer.concat([LARGE, LARGE]);
    const stated = { ...JSON_TYPE, 'content-length': tooLarge.length };
    expect((await post('/echo/plan', stated, tooLarge)).code).toBe('body_too_large');
  } finally {
    session.destroy();
    await app.close();
  }
});
