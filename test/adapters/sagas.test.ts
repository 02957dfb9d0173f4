import { Injectable } from '@nestjs/common';
import { CommandHandler, CqrsModule, EventBus, Saga } from '@nestjs/cqrs';
import { bufferCount, catchError, concatMap, filter, first, map, mergeMap } from 'rxjs';
import { hasServer } from '../support/database.js';
import { planned, startLinesApp, type LinesApp } from '../support/lines-app.js';
import { until } from '../support/until.js';

class Write {
  constructor(readonly name: string) {}
}

(hasServer ? describe : describe.skip)('a saga (needs a server)', () => {
  let app: LinesApp;
  afterEach(() => app.close());

  /** Starts an app whose route publishes the name that it is given. */
  async function startWith(saga) {
    @Injectable()
    class Sagas {
      @Saga() lines = saga;
    }
    @CommandHandler(Write)
    class WriteHandler {
      execute = ({ name }: Write) => app.write(name);
    }
    const providers = [Sagas, WriteHandler];
    app = await startLinesApp({ imports: [CqrsModule.forRoot()], providers, orm: { poolSize: 30 } });
    await app.use((name) => {
      app.app.get(EventBus).publish({ name });
    });
  }

  const run = async (name: string) => app.execute(await app.preview(name)).expect(200);
  async function expectStored(names: string[]) {
    await until(async () => (await app.stored()).length >= names.length);
    expect(await app.stored()).toEqual(names);
  }

  it('with concatMap plans its rows, and stores those of executes and direct calls only', async () => {
    await startWith((events) =>
      events.pipe(
        filter(Boolean),
        concatMap(({ name }) => app.write(name).then(() => new Write(`${name} command`))),
      ),
    );
    await expectStored(await app.overlap((name) => [name, `${name} command`]));
  });

  it('is not stopped for everyone by a refusal in one preview', async () => {
    await startWith((events) =>
      events.pipe(
        concatMap(async ({ name }) => {
          if (name === 'refused') await app.dataSource.query('CREATE TABLE other ()');
          return new Write(name);
        }),
      ),
    );
    expect((await app.preview('refused')).status).toBe('blocked');
    await app.direct('direct');
    await run('executed');
    await expectStored(['direct', 'executed']);
  });

  it("that remembers events keeps no preview's, and gets an execution's after the commit", async () => {
    await startWith((events) =>
      events.pipe(
        map(({ name }) => name),
        bufferCount(2),
        map((names: string[]) => new Write(names.join('+'))),
      ),
    );
    await app.direct('a');
    const plan = await app.preview('previewed');
    expect([plan.status, plan.assumptions]).toMatchObject(['ready', [{ dependency: 'saga' }]]);
    await run('b');
    await expectStored(['a+b']);
  });

  it('that waits for a later event pairs executes with direct calls, and never with previews', async () => {
    await startWith((events) =>
      events.pipe(
        filter(({ name }) => name.startsWith('order')),
        mergeMap(({ name }) =>
          events.pipe(
            first((later: Write) => later.name.startsWith('pay')),
            map((later: Write) => new Write(`${name}, ${later.name}`)),
          ),
        ),
      ),
    );
    await app.preview('order 0');
    await run('order 1');
    await app.preview('pay 0');
    await app.direct('pay 1');
    await app.direct('order 2');
    await run('pay 2');
    await expectStored(['order 1, pay 1', 'order 2, pay 2']);
  });

  it('that subscribes again after an error handles each later event once', async () => {
    const [handled, fail] = [[], []];
    await startWith((events) =>
      events.pipe(
        mergeMap(async ({ name }) => {
          if (name === 'bad') await new Promise((_resolve, reject) => fail.push(reject));
          handled.push(name);
          return new Write(name);
        }),
        catchError((_error, caught) => caught),
      ),
    );
    await app.direct('bad');
    await run('bad');
    for (const reject of fail) reject(new Error('Failed.'));
    const plan = await app.preview('good');
    expect([planned(plan), plan.assumptions]).toEqual([['good'], []]);
    await app.direct('direct');
    expect(handled).toEqual(['good', 'direct']);
  });
});
