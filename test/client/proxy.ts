import { once } from 'node:events';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';

/** Each takes the app's complete answer, and keeps it from the client. */
export const LOSSES = {
  dropped: (response) => response.destroy(),
  'cut short': (response, { headers, body }) =>
    response.writeHead(200, headers).write(body.subarray(0, 10), () => response.destroy()),
  'replaced by a gateway’s 504': (response) => response.writeHead(504).end('Gateway Timeout'),
};

/** Forwards to an app, and lets the next of `faults` answer in its place. */
export async function startProxy(target: string) {
  const faults = [];
  const seen = [];
  const server = createServer((incoming, response) => {
    const { method, url, headers } = incoming;
    const fault = faults.shift();
    const forwarded = incoming.pipe(request(target, { method, path: url, headers, agent: false }));
    const relay = async (answer) => {
      const body = await buffer(answer);
      seen.push({ method, url, headers, status: answer.statusCode, body: body.toString() });
      if (fault) fault(response, { headers: answer.headers, body });
      else response.writeHead(answer.statusCode, answer.headers).end(body);
    };
    once(forwarded, 'response')
      .then(([answer]) => relay(answer))
      .catch(() => response.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    faults,
    seen,
    async close() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}
