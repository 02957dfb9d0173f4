import { once } from 'node:events';
import { WebSocketGateway, WebSocketServer } from '@nestjs/websockets';
import { IoAdapter } from '@nestjs/platform-socket.io';
import { io } from 'socket.io-client';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { Note } from './note-entity.js';

@WebSocketGateway()
class Gateway {
  @WebSocketServer() server;
}

let lab: Lab, gateway: Gateway, browser;
const heard = [];
const socket = () => gateway.server.sockets.sockets.get(browser.id);

/** What the browser has been sent since the last call. */
async function received() {
  socket().emit('end');
  await once(browser, 'end');
  return heard.splice(0).slice(0, -1);
}

beforeAll(async () => {
  lab = await startScriptedApp({
    entities: [Note],
    providers: [Gateway],
    configure: (app) => app.useWebSocketAdapter(new IoAdapter(app)),
  });
  gateway = lab.app.get(Gateway);
  browser = io(lab.url, { transports: ['websocket'] }).onAny((...event) => heard.push(event));
  await once(browser, 'connect');
});
afterAll(async () => {
  browser.close();
  await lab.close();
});

it.each([
  ['to everyone', () => gateway.server.emit('saved', { id: 1 })],
  ['to a room', () => gateway.server.to(browser.id).emit('saved', { id: 1 })],
  ['to one socket', () => socket().compress(false).emit('saved', { id: 1 })],
  [
    'to the sockets that were fetched',
    async () => (await gateway.server.fetchSockets())[0].emit('saved', { id: 1 }),
  ],
  [
    'of a value that then changes',
    () => {
      const note = { id: 1 };
      gateway.server.emit('saved', note);
      note.id++;
    },
  ],
])('an emit %s is listed, and sent only by the execute', async (_name, handler) => {
  const answer = (await lab.direct(handler).expect(201)).body;
  expect(await received()).toEqual([['saved', { id: 1 }]]);

  const plan = await lab.preview(handler);
  expect([plan.effects, await received()]).toMatchObject([
    [{ type: 'socket_emit', count: 1, irreversible: true }],
    [],
  ]);
  const { body } = await lab.execute(plan).expect(200);
  expect([body.result.body, await received()]).toEqual([answer, [['saved', { id: 1 }]]]);
});

it('a join waits for the commit, and comes before the emit that follows it', async () => {
  const plan = await lab.preview(() => {
    gateway.server.in(browser.id).socketsJoin('team');
    gateway.server.to('team').emit('welcome');
  });
  expect(socket().rooms.has('team')).toBe(false);
  await lab.execute(plan).expect(200);
  expect(await received()).toEqual([['welcome']]);
});

it('a preview and a refused execute disconnect nobody and send nothing', async () => {
  const plan = await lab.preview(async (db, { mode }) => {
    gateway.server.emit('bye');
    socket().disconnect(true);
    await db.manager.insert(Note, { id: mode });
  });
  await lab.execute(plan).expect(409);
  expect([await received(), browser.connected]).toEqual([[], true]);
});

it('waiting for an acknowledgement blocks the plan', async () => {
  const plan = await lab.preview(() => socket().emitWithAck('sure?'));
  expect([blockers(plan), await received()]).toEqual([['undeclared_effect'], []]);
});
