import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { tmpdir } from 'node:os';
import { freePort } from './free-port.js';

/** Whether `redis-server` is on the path. Tests that need it are skipped without it. */
export const hasRedis: boolean = spawnSync('redis-server', ['--version']).status === 0;

/** An empty Redis server of the caller's own, on a free loopback port. It saves nothing. */
export async function startRedis(
  ...options: string[]
): Promise<{ port: number; close: () => Promise<void> }> {
  const port = await freePort();
  const server = spawn(
    'redis-server',
    ['--bind', '127.0.0.1', '--port', String(port), '--save', '', ...options],
    {
      cwd: tmpdir(),
      stdio: ['ignore', 'pipe', 'inherit'],
    },
  );
  const exited = once(server, 'exit');
  let output = '';
  await new Promise<void>((resolve, reject) => {
    server.stdout.on('data', (chunk) => {
      output += chunk;
      if (output.includes('Ready to accept connections')) resolve();
    });
    exited.then(() => reject(new Error(`redis-server did not start:\n${output}`)), reject);
  });
  return {
    port,
    async close() {
      server.kill();
      await exited;
    },
  };
}
