import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { createInterface } from 'node:readline';
import { grantRole } from './calls.js';
import { useWorkspace } from './workspace.js';

// Each service takes the whole of its first delivery and then reports a failure, so that it is sent again.
const messageIds: string[] = [];
const smtp = net.createServer((socket) => {
  let inMessage = false;
  socket.write('220 ready\r\n');
  createInterface({ input: socket, crlfDelay: Infinity })
    .on('error', () => socket.destroy())
    .on('line', (line) => {
      if (!inMessage) {
        inMessage = line === 'DATA';
        socket.write(inMessage ? '354 go on\r\n' : '250 ok\r\n');
      } else if (line === '.') {
        inMessage = false;
        socket.write(messageIds.length === 1 ? '451 try again\r\n' : '250 ok\r\n');
      } else if (line.startsWith('Message-ID:')) {
        messageIds.push(line);
      }
    });
});

const webhookKeys: unknown[] = [];
const endpoint = http.createServer((request, response) => {
  webhookKeys.push(request.headers['idempotency-key']);
  response.writeHead(webhookKeys.length === 1 ? 503 : 204).end();
});

const servers = [smtp, endpoint];
const address = (server: net.Server): string => `127.0.0.1:${(server.address() as net.AddressInfo).port}`;

beforeAll(() => Promise.all(servers.map((server) => once(server.listen(0, '127.0.0.1'), 'listening'))));
const workspace = useWorkspace(() => ({
  SMTP_URL: `smtp://${address(smtp)}`,
  WEBHOOK_URL: `http://${address(endpoint)}`,
}));
afterAll(() => Promise.all(servers.map((server) => once(server.close(), 'close'))));

it('reaches SMTP_URL and WEBHOOK_URL only on execute, and retries each under the same key', async () => {
  const plan = await workspace.preview(grantRole());
  expect([messageIds, webhookKeys]).toEqual([[], []]);

  await workspace.execute(plan);

  expect(messageIds).toEqual([expect.stringContaining('@workspace.example.com'), messageIds[0]]);
  expect(webhookKeys).toEqual([expect.any(String), webhookKeys[0]]);
  expect(await workspace.world()).toMatchObject({ mails: [], webhooks: [] });
});
