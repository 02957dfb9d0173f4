import axios from 'axios';
import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import net from 'node:net';
import tls from 'node:tls';
import nodemailer from 'nodemailer';
import { currentContext, inContext } from '../../lib/scope/context.js';
import { isAllowed } from '../../lib/adapters/network/peer.js';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { callLate } from './late-call.js';

const host = '127.0.0.1';
const earlyFetch = fetch;
const agent = new http.Agent({ keepAlive: true });
const logs: string[] = [];
const received: string[] = [];
const answer = (request, response) => {
  received.push(request.url);
  response.end('ok');
};
const servers = {
  web: http.createServer(answer),
  telemetry: http.createServer(answer),
  h2: http2.createServer(answer),
  tcp: net.createServer((socket) => {
    received.push('connection');
    socket.destroy();
  }),
};
const port = (name) => servers[name].address().port;
const url = (name) => `http://${host}:${port(name)}/hidden-path?hidden-query`;
const get = (client, target, options = {}) =>
  new Promise((resolve, reject) =>
    client.get(target, options, (response) => response.resume().on('end', resolve)).on('error', reject),
  );
const overHttp2 = (session) => once(session.request({ ':path': '/' }).resume(), 'end');

let lab: Lab;
let session: http2.ClientHttp2Session;

beforeAll(async () => {
  await Promise.all(Object.values(servers).map((server) => once(server.listen(0, host), 'listening')));
  const log = (...parts) => logs.push(parts.join(' '));
  lab = await startScriptedApp({
    options: { allowHosts: [`${host}:${port('telemetry')}`] },
    logger: { log() {}, error: log, warn: log },
  });
  session = http2.connect(url('h2'));
  await Promise.all([
    overHttp2(session),
    get(http, url('web'), { agent }),
    fetch(url('web')).then((response) => response.text()),
  ]);
});
afterAll(async () => {
  session.destroy();
  agent.destroy();
  for (const server of Object.values(servers)) server.close();
  await lab.close();
});
beforeEach(() => {
  logs.length = received.length = 0;
});

describe.each<[string, () => Promise<unknown>]>([
  ['fetch', () => fetch(url('web'), { method: 'POST' })],
  ['a reference to fetch taken at start-up', () => earlyFetch(url('web'))],
  ['http on a kept-alive socket', () => get(http, url('web'), { agent })],
  ['https', () => get(https, `https://${host}:${port('tcp')}/hidden-path`)],
  ['axios', () => axios.post(url('web'), {}, { proxy: false })],
  ['a new http2 session', () => overHttp2(http2.connect(url('h2')))],
  ['an open http2 session', () => overHttp2(session)],
  ['SMTP', () => nodemailer.createTransport({ host, port: port('tcp') }).sendMail({ to: 'a@example.com' })],
  ['TCP', () => once(net.connect(port('tcp'), host).end('hello'), 'connect')],
  ['TLS', () => once(tls.connect(port('tcp'), host), 'secureConnect')],
])('%s outside an effect', (_name, call) => {
  const expectStoppedAndLogged = () => {
    expect(received).toEqual([]);
    expect(logs.join()).toContain(`It was for ${host}:`);
    expect(logs.join()).not.toContain('hidden-');
  };

  it.each([
    ['awaits it', call],
    ['swallows its error', () => call().catch(() => 'ignored')],
    ['does not await it', () => void call()],
  ])('blocks the plan when the handler %s', async (_how, handler) => {
    const plan = await lab.preview(handler);
    expect([...new Set(blockers(plan))]).toEqual(['undeclared_effect']);
    expect(JSON.stringify(plan)).not.toContain(host);
    expectStoppedAndLogged();
  });

  it('is stopped in execute too', async () => {
    const plan = await lab.preview((_db, { mode }) => mode === 'execute' && call().catch(() => 'ignored'));
    const { body } = await lab.execute(plan).expect(409);
    expect(body.code).toBe('plan_diverged');
    expectStoppedAndLogged();
  });
});

it.each([
  ['fetch', () => fetch(url('web'))],
  ['axios', () => axios.get(url('web'), { proxy: false })],
])('logs the call site of %s', async (_name, call) => {
  await lab.preview(async function forgetfulHandler() {
    await call();
  });
  expect(logs).toEqual([expect.stringContaining('forgetfulHandler')]);
});

it('survives a request with no error listener, and an unawaited error that replaces the refusal', async () => {
  const plan = await lab.preview(() => {
    http.get(url('web'));
    void fetch(url('web')).catch(() => Promise.reject(new Error('The webhook failed.')));
  });
  expect(blockers(plan)).toEqual(['undeclared_effect']);
});

it('stops and logs a call made after the run has ended', async () => {
  let open, late;
  const gate = new Promise((resolve) => (open = resolve));
  await lab.preview(() => void (late = gate.then(() => fetch(url('web')))));
  open();
  await expect(late).rejects.toMatchObject({ cause: { code: 'undeclared_effect' } });
  expect([received, logs]).toEqual([[], [expect.stringContaining('had already ended')]]);
});

describe.each<[string, () => Promise<unknown>]>([
  ['fetch', () => fetch(url('web'))],
  ['a reference to fetch taken at start-up', () => earlyFetch(url('web'))],
  ['http on a kept-alive socket', () => get(http, url('web'), { agent })],
  ['TCP', () => once(net.connect(port('web'), host).end('GET / HTTP/1.0\r\n\r\n').resume(), 'close')],
])("%s between the end of a handler and its execution's outcome", (_name, call) => {
  it('is made after a commit', async () => {
    expect(await callLate(lab, call, { commits: true })).toMatchObject({ status: 'fulfilled' });
    expect([received.length, logs]).toEqual([1, []]);
  });

  it('is rejected after a rollback', async () => {
    const { reason } = await callLate(lab, call, { commits: false });
    expect([String(reason.cause ?? reason), received]).toEqual([
      expect.stringContaining('had already ended'),
      [],
    ]);
  });
});

it('lets through allowed hosts, outbound code, data URLs and standard output', async () => {
  await lab.run(async () => {
    await (await fetch(url('telemetry'))).text();
    await axios.get(url('telemetry'), { proxy: false });
    await inContext({ ...currentContext(), outbound: true }, () => get(http, url('web'), { agent }));
    await fetch('data:,text');
    process.stdout.write(Buffer.alloc(0));
  });
  expect([received.length, logs]).toEqual([6, []]);
});

it('leaves alone the calls of other requests while a preview is open', async () => {
  let started, finish;
  const running = new Promise((resolve) => (started = resolve));
  const previewing = lab.preview(async () => {
    await fetch(url('web')).catch(started);
    await new Promise((resolve) => (finish = resolve));
  });
  await running;
  await lab
    .direct(() => Promise.all([fetch(url('web')), get(http, url('web')), overHttp2(session)]))
    .expect(201);
  finish();
  expect([blockers(await previewing), received.length]).toEqual([['undeclared_effect'], 3]);
});

it.each([
  ['example.com', 'EXAMPLE.com', true],
  ['example.com', 'api.example.com', false],
  ['example.com:443', 'example.com', true],
  ['example.com:80', 'example.com', false],
  ['*.example.com', 'a.b.example.com', true],
  ['*.example.com:443', 'a.example.com', true],
  ['*.example.com', 'badexample.com', false],
  ['*.example.com', 'example.com', false],
  ['[::1]:443', '::1', true],
  ['::1', '[::1]', true],
])('allowHosts %s, for %s on port 443: %s', (pattern, name, allowed) => {
  expect(isAllowed([pattern], { names: [name], port: 443 })).toBe(allowed);
});
