import { DataSource } from 'typeorm';
import { outline, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { requireWithNest } from '../support/require-with-nest.js';
import { Note, stored } from './note-entity.js';

const { ClsModule } = requireWithNest('nestjs-cls');
const { ClsPluginTransactional, Propagation, TransactionHost } = requireWithNest('@nestjs-cls/transactional');
const { TransactionalAdapterTypeOrm } = requireWithNest('@nestjs-cls/transactional-adapter-typeorm');

const plugin = () =>
  ClsModule.forRoot({
    global: true,
    middleware: { mount: true },
    plugins: [
      new ClsPluginTransactional({
        adapter: new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource }),
      }),
    ],
  });

let lab: Lab;
let host;

describe.each(['express', 'fastify'] as const)('@nestjs-cls/transactional on %s', (platform) => {
  beforeAll(async () => {
    // The first app is set up before the library has patched anything, and the second after.
    lab = await startScriptedApp({ entities: [Note], imports: [plugin()], platform });
    host = lab.app.get(TransactionHost);
  });
  afterAll(() => lab.close());
  beforeEach(() => lab.reset());

  const add = (id: string) => host.tx.insert(Note, { id });
  const failing = (id: string) => () => add(id).then(() => Promise.reject(new Error('undone')));

  it.each<[string, string, () => Promise<unknown>]>([
    [
      'joined transactions',
      'ab',
      () => host.withTransaction(() => add('a').then(() => host.withTransaction(() => add('b')))),
    ],
    [
      'a nested rollback',
      'a',
      () =>
        host.withTransaction(() =>
          add('a').then(() => host.withTransaction(Propagation.Nested, failing('b')).catch(() => {})),
        ),
    ],
    [
      'parallel transactions, one failing',
      'ac',
      () =>
        Promise.allSettled(
          [() => add('a'), failing('b'), () => add('c')].map((work) => host.withTransaction(work)),
        ),
    ],
  ])('plans %s', async (_name, rows, handler) => {
    const { plan } = await lab.run(handler);
    expect([outline(plan), await stored(lab.dataSource)]).toEqual([[`insert note x${rows.length}`], rows]);
  });
});
