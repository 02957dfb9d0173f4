import { Column, Entity, PrimaryGeneratedColumn } from 'typeorm';
import { startApp, type AppSetup, type TestApp } from './app.js';
import { dump } from './dump.js';

export const PLATFORMS = ['express', 'fastify'] as const;

@Entity()
export class Note {
  @PrimaryGeneratedColumn() id: number;
  @Column('text') text: string;
}

/** An app with one table, for the tests of the enclosing `describe`. */
export function notesApp(setup: AppSetup) {
  const app = {} as TestApp;
  beforeAll(async () => void Object.assign(app, await startApp({ entities: [Note], ...setup })));
  beforeEach(() => app.dataSource.query('TRUNCATE note RESTART IDENTITY'));
  afterAll(() => app.close());
  return app;
}

export async function texts(app: TestApp) {
  return (await app.dataSource.manager.find(Note, { order: { id: 'ASC' } })).map(({ text }) => text);
}

/** Sends a request for a plan, and checks that the plan is ready and that nothing was written. */
export async function ready(app: TestApp, request) {
  const before = await dump(app.dataSource);
  const { body: plan } = await request;
  expect(plan).toMatchObject({ status: 'ready' });
  expect(await dump(app.dataSource)).toEqual(before);
  return plan;
}

/** Previews and executes, and gives the handler's reply. */
export async function carryOut(app: TestApp, request, client = app.http) {
  const plan = await ready(app, request);
  return (await client.post(plan.links.execute).expect(200)).body.result;
}
