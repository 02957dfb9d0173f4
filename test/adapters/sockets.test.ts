import dgram from 'node:dgram';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import http2 from 'node:http2';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import tls from 'node:tls';
import { WebSocket, WebSocketServer } from 'ws';
import { currentScope } from '../../lib/scope/context.js';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { until } from '../support/until.js';
import { callLate } from './late-call.js';

const host = '127.0.0.1';
const folder = fs.mkdtempSync(join(tmpdir(), 'sockets-'));
const REFUSAL = { code: 'undeclared_effect' };
const closers: (() => unknown)[] = [];

/** TLS with a shared key needs no certificate. */
const psk = Buffer.alloc(32, 1);
const TLS = { ciphers: 'PSK+HIGH', maxVersion: 'TLSv1.2', checkServerIdentity: () => undefined } as const;
const tlsServer = () => tls.createServer({ ...TLS, pskCallback: () => psk });
const tlsClient = (options) =>
  tls.connect({ ...TLS, ...options, pskCallback: () => ({ psk, identity: 'app' }) });

let lab: Lab;
let telemetry: Awaited<ReturnType<typeof openPair>>;
let metrics: Awaited<ReturnType<typeof udpServer>>;
let paths = 0;

async function listen(server, path?: string) {
  await once(path ? server.listen(path) : server.listen(0, host), 'listening');
  closers.push(() => server.close());
  return path ? { path } : { host, port: server.address().port };
}

/** Both ends of an open connection. */
async function openPair(server: net.Server, connect, path?: string) {
  const isTls = server instanceof tls.Server;
  const client: net.Socket = connect(await listen(server, path));
  const [[accepted]] = await Promise.all([
    once(server, isTls ? 'secureConnection' : 'connection'),
    once(client, isTls ? 'secureConnect' : 'connect'),
  ]);
  closers.push(() => [client.destroy(), accepted.destroy()]);
  return { client, accepted: accepted as net.Socket };
}

async function udpServer() {
  const socket = dgram.createSocket('udp4');
  const received: string[] = [];
  await once(socket.on('message', (message) => received.push(String(message))).bind(0, host), 'listening');
  closers.push(() => socket.close());
  return { port: socket.address().port, received };
}

function udpClient() {
  const socket = dgram.createSocket('udp4');
  closers.push(() => socket.close());
  return socket;
}

const write = (socket, data) =>
  new Promise((resolve, reject) => socket.write(data, (error) => (error ? reject(error) : resolve(data))));

async function expectBlocked(handler) {
  expect([...new Set(blockers(await lab.preview(handler)))]).toEqual(['undeclared_effect']);
}

beforeAll(async () => {
  const path = join(folder, 'telemetry');
  telemetry = await openPair(net.createServer(), net.connect, path);
  metrics = await udpServer();
  lab = await startScriptedApp({ options: { allowHosts: [path, `${host}:${metrics.port}`] } });
});
afterAll(async () => {
  for (const close of closers) close();
  await lab.close();
  fs.rmSync(folder, { recursive: true });
});

describe.each([
  ['TCP', () => openPair(net.createServer(), net.connect)],
  ['TLS', () => openPair(tlsServer(), tlsClient)],
  ['Unix', () => openPair(net.createServer(), net.connect, join(folder, `${paths++}`))],
  [
    'TLS over Unix',
    () => openPair(tlsServer(), (to) => tlsClient({ socket: net.connect(to) }), join(folder, `${paths++}`)),
  ],
])('an open %s connection', (_name, open) => {
  it.each(['write', 'end'])(
    "sends nothing for a client's %s, and closes it with the refusal",
    async (method) => {
      const { client, accepted } = await open();
      const failed = once(client, 'error');
      let reported;
      await expectBlocked(
        () => new Promise((resolve) => client[method]('run', (e) => resolve((reported = e)))),
      );
      expect([await text(accepted), await failed, reported]).toMatchObject(['', [REFUSAL], REFUSAL]);
    },
  );

  it('sends what others had corked or queued, and nothing that follows the refused write', async () => {
    const { client, accepted } = await open();
    const large = 'x'.repeat(8_000_000);
    client.write(large);
    client.cork();
    client.write('corked');
    await expectBlocked(() => void client.write('run'));
    const after = write(client, 'after').catch((error) => error);
    const received = await text(accepted);
    expect([received.length, received.slice(large.length)]).toEqual([large.length + 6, 'corked']);
    expect(await after).toMatchObject(REFUSAL);
  });

  it('does not blame a run that only flushes what another request wrote', async () => {
    const { client, accepted } = await open();
    client.cork();
    client.write('corked');
    expect(blockers(await lab.preview(() => client.uncork()))).toEqual([]);
    client.end();
    expect(await text(accepted)).toBe('corked');
  });

  it.each<[string, (socket: net.Socket) => unknown]>([
    ['write', (socket) => socket.write('run')],
    ['end with data', (socket) => socket.end('run')],
    ['end', (socket) => socket.end()],
    ['destroy', (socket) => socket.destroy()],
  ])('keeps the accepted socket usable after a refused %s', async (_call, call) => {
    const { client, accepted } = await open();
    accepted.write('before ');
    await expectBlocked(() => void call(accepted));
    accepted.end('after');
    expect(await text(client)).toBe('before after');
  });

  it.each([
    [true, 'late', 'fulfilled'],
    [false, '', 'rejected'],
  ])('holds a late write for the outcome (commits: %s)', async (commits, received, status) => {
    const { client, accepted } = await open();
    expect(await callLate(lab, () => write(client, 'late'), { commits })).toMatchObject({ status });
    client.end();
    expect(await text(accepted)).toBe(received);
  });
});

describe('a shared client that connects again when its socket closes', () => {
  async function sharedClient() {
    const received: string[] = [];
    const server = net.createServer((socket) => socket.on('data', (data) => received.push(String(data))));
    const address = await listen(server);
    let socket: net.Socket;
    let isReady = false;
    let isStopped = false;
    const connect = () => {
      socket = net.connect(address as net.NetConnectOpts, () => (isReady = true));
      socket.on('error', () => {});
      socket.on('close', () => {
        isReady = false;
        if (!isStopped) setTimeout(connect, 5);
      });
    };
    closers.push(() => [(isStopped = true), socket.destroy()]);
    const ready = () => until(() => isReady && !socket.destroyed);
    return { received, connect, ready, send: (data) => write(socket, data) };
  }

  it.each(['write', 'first connection'])(
    'serves other requests after its %s was refused',
    async (refused) => {
      const client = await sharedClient();
      if (refused === 'write') {
        client.connect();
        await client.ready();
      }
      await expectBlocked(() => (refused === 'write' ? client.send('run') : client.connect()));
      await client.ready();
      await lab.direct(() => client.send('direct')).expect(201);
      await until(() => client.received.length > 0);
      expect(client.received).toEqual(['direct']);
    },
  );
});

it("refuses a handler's own retry after its preview has ended, and keeps its error listener in the run", async () => {
  const address = (await listen(net.createServer((socket) => socket.destroy()))) as net.NetConnectOpts;
  let open, retry, scope;
  const gate = new Promise((resolve) => (open = resolve));
  await expectBlocked(() => {
    net.connect(address).on('error', () => {
      scope = currentScope();
      retry = gate.then(() => once(net.connect(address), 'connect'));
    });
  });
  open();
  await expect(retry).rejects.toMatchObject(REFUSAL);
  expect(scope).toBeDefined();
});

it('fails a closed socket that a run connects again, and never sends what the run wrote to it', async () => {
  const server = net.createServer();
  const { client } = await openPair(server, net.connect);
  const { port } = server.address() as net.AddressInfo;
  await once(client.destroy(), 'close');
  await expectBlocked(async () => {
    client.connect(port, host).write('run');
    await new Promise((resolve) => client.once('close', resolve));
  });
  client.connect(port, host).end('direct');
  expect(await text((await once(server, 'connection'))[0])).toBe('direct');
});

it("keeps a WebSocket client's connection, and sends it nothing", async () => {
  const server = http.createServer();
  const sockets = new WebSocketServer({ server });
  const client = new WebSocket(`ws://${host}:${(await listen(server)).port}`);
  closers.push(() => client.terminate());
  const [[accepted]] = await Promise.all([once(sockets, 'connection'), once(client, 'open')]);
  const first = once(client, 'message');
  await expectBlocked(() => accepted.send('run'));
  await lab.direct(() => accepted.send('direct')).expect(201);
  expect(String((await first)[0])).toBe('direct');
});

it.each(['write', 'end', 'destroy'])(
  "leaves another request's response whole after a refused %s",
  async (method) => {
    const server = http.createServer();
    const answer = fetch(`http://${host}:${(await listen(server)).port}`);
    const [, response] = await once(server, 'request');
    await expectBlocked(() => void response[method]('run'));
    response.end('direct');
    expect(await (await answer).text()).toBe('direct');
  },
);

it('sends nothing on either end of an open HTTP/2 stream', async () => {
  const server = http2.createServer();
  const session = http2.connect(`http://${host}:${(await listen(server)).port}`);
  closers.push(() => session.destroy());
  const client = session.request({ ':method': 'POST' });
  const [accepted] = await once(server, 'stream');
  const received: string[] = [];
  accepted.on('data', (data) => received.push(String(data))).on('error', () => {});
  accepted.respond();

  await expectBlocked(() => void accepted.write('run'));
  accepted.write('direct');
  expect(String((await once(client, 'data'))[0])).toBe('direct');

  const ended = Promise.all([once(client, 'error'), new Promise((resolve) => accepted.on('close', resolve))]);
  await expectBlocked(() => void client.write('run'));
  expect([(await ended)[0], received]).toMatchObject([[REFUSAL], []]);
});

it('lets through an allowed Unix socket that was connected before the app started', async () => {
  expect(blockers(await lab.preview(() => write(telemetry.client, 'span')))).toEqual([]);
  expect(String((await once(telemetry.accepted, 'data'))[0])).toBe('span');
});

describe('UDP', () => {
  it.each([
    ['a message', false, (port: number) => [port, host]],
    ['a part of a message', false, (port: number) => [0, 3, port, host]],
    ['a message on a connected socket', true, () => []],
  ])('stops %s, and leaves the socket usable', async (_what, connects, to) => {
    const { port, received } = await udpServer();
    const socket = udpClient();
    if (connects) await new Promise<void>((resolve) => socket.connect(port, host, resolve));
    const send = (message) => new Promise((resolve) => socket.send(message, ...to(port), resolve));
    let reported;
    await expectBlocked(async () => void (reported = await send('run')));
    await send('own');
    await until(() => received.length > 0);
    expect([reported, received]).toMatchObject([REFUSAL, ['own']]);
  });

  it('lets through an allowed host', async () => {
    const socket = udpClient();
    expect(blockers(await lab.preview(() => socket.send('count', metrics.port, host)))).toEqual([]);
    await until(() => metrics.received.length > 0);
    expect(metrics.received).toEqual(['count']);
  });

  it('sends a late message once the execution has committed', async () => {
    const { port, received } = await udpServer();
    const socket = udpClient();
    await callLate(lab, async () => socket.send('late', port, host), { commits: true });
    await until(() => received.length > 0);
    expect(received).toEqual(['late']);
  });
});
