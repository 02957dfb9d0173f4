// An instance of the app with a process to itself, since the event loop and the library's hooks are process-wide.
import 'reflect-metadata';
import type { TestDatabase } from 'nestjs-plannable/testing';
import { startApp } from './app.js';
import * as workloads from './workloads.js';

const [database, installed, workload] = JSON.parse(process.argv[2]!) as [
  TestDatabase['options'],
  boolean,
  'smallHandler' | 'wideStatement',
];
const app = await startApp(database, installed ? undefined : []);
// The first preview is what switches the hooks on.
if (installed) await app.client.send('POST', '/work/plan');
app.serve(workloads[workload]);
process.once('disconnect', () => void app.close());
process.send!(app.url);
