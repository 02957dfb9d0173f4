import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { appendFile, chown, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { freePort } from './free-port.js';
import { until } from './until.js';

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

const DEBIAN = '/usr/lib/postgresql';

function findProgram(name: string): string {
  const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).toSorted((a, b) => Number(b) - Number(a)) : [];
  const folders = [
    ...versions.map((version) => join(DEBIAN, version, 'bin')),
    ...process.env.PATH!.split(delimiter),
    '/usr/sbin',
  ];
  const found = folders.map((folder) => join(folder, name)).find(existsSync);
  if (!found)
    throw new Error(`${name} is not on the PATH. Install it, or unset DATABASE_URL to skip these tests.`);
  return found;
}

/** Neither PostgreSQL nor PgBouncer runs as root. The folder is under /tmp since root's TMPDIR may be private. */
async function workplace(): Promise<{ cwd: string; uid?: number; gid?: number }> {
  const cwd = await mkdtemp('/tmp/plannable-cluster-');
  if (process.getuid!() !== 0) return { cwd };
  const [uid, gid] = ['-u', '-g'].map((flag) => Number(execFileSync('id', [flag, 'postgres'])));
  await chown(cwd, uid, gid);
  return { cwd, uid, gid };
}

function reachedAt(port: number) {
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  async function query(sql: string) {
    const client = new pg.Client(url);
    await client.connect();
    return (await client.query(sql).finally(() => client.end())).rows;
  }
  return { port, url, query };
}

/** A PostgreSQL server of the caller's own, on a free loopback port. Given a primary, it is its streaming replica. */
export async function startCluster(primary?: { url: string }) {
  const [place, port] = [await workplace(), await freePort()];
  const data = join(place.cwd, 'data');
  const run = (program: string, ...args: string[]) =>
    promisify(execFile)(findProgram(program), ['-D', data, ...args], place);
  const start = () => run('pg_ctl', 'start', '--wait', '--log=log');
  const stop = (mode = 'immediate') => run('pg_ctl', 'stop', '--wait', `--mode=${mode}`);
  async function close() {
    if (existsSync(join(data, 'postmaster.pid'))) await stop();
    await rm(place.cwd, { recursive: true });
  }
  try {
    await (primary
      ? run('pg_basebackup', '-d', primary.url, '--write-recovery-conf', '--checkpoint=fast', '--no-sync')
      : run('initdb', '--username=postgres', '--auth=trust', '--encoding=UTF8', '--no-locale', '--no-sync'));
    await appendFile(
      join(data, 'postgresql.conf'),
      `port = ${port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nfsync = off\n`,
    );
    await start();
  } catch (error) {
    await close();
    throw error;
  }
  return { ...reachedAt(port), start, stop, close };
}

/** PgBouncer in transaction mode, which hands out its server connections in turn. */
export async function startPgBouncer(server: { port: number }, poolSize: number) {
  const program = findProgram('pgbouncer');
  const [place, port] = [await workplace(), await freePort()];
  const settings = `[databases]
postgres = host=127.0.0.1 port=${server.port} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
default_pool_size = ${poolSize}
`;
  await writeFile(join(place.cwd, 'pgbouncer.ini'), settings);
  const child = spawn(program, ['pgbouncer.ini'], { ...place, stdio: 'ignore' });
  const exited = once(child, 'exit');
  const pooler = reachedAt(port);
  await until(() => {
    if (child.exitCode !== null) throw new Error(`pgbouncer ended with code ${child.exitCode}.`);
    return pooler.query('SELECT').catch(() => false);
  });
  return {
    ...pooler,
    async close() {
      child.kill('SIGKILL');
      await exited;
      await rm(place.cwd, { recursive: true });
    },
  };
}
