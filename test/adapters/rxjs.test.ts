import { Injectable } from '@nestjs/common';
import { concatMap, mergeMap, Subject } from 'rxjs';
import { hasServer } from '../support/database.js';
import { startLinesApp, type LinesApp } from '../support/lines-app.js';
import { until } from '../support/until.js';

(hasServer ? describe : describe.skip).each([
  ['concatMap', concatMap],
  ['mergeMap with a limit', (project) => mergeMap(project, 2)],
])('a shared Subject with %s (needs a server)', (_name, operator) => {
  let app: LinesApp;

  @Injectable()
  class Queue {
    readonly names = new Subject<string>();
    constructor() {
      const store = (name) => (name === 'failing' ? app.dataSource.query('SELECT 1 / 0') : app.write(name));
      this.names.pipe(operator(store)).subscribe();
    }
  }

  beforeAll(async () => (app = await startLinesApp({ providers: [Queue] })));
  afterAll(() => app.close());
  beforeEach(() => app.use((name) => app.app.get(Queue).names.next(name)));

  async function expectStored(names) {
    await until(async () => (await app.stored()).length >= names.length);
    expect(await app.stored()).toEqual(names);
  }

  it('plans its rows, and stores those of executes and direct calls only', async () => {
    await expectStored(await app.overlap());
  });

  it("is not ended for everyone by a preview's failure", async () => {
    await app.preview('failing');
    await app.direct('direct');
    await expectStored(['direct']);
  });
});
