import { Inject, Injectable } from '@nestjs/common';
import { Effect, Source } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { outline, startScriptedApp, type Lab } from '../support/scripted-app.js';

const sent: string[] = [];
const gateway = { charge: async () => (sent.push('charge'), false) };

@Injectable()
class Rates {
  constructor(@Inject(DataSource) private readonly db: DataSource) {}

  @Source({ name: 'rates', version: () => 1 })
  async read(): Promise<number> {
    await this.meter();
    await this.db.query(`INSERT INTO payment VALUES ('lookup')`);
    return 2;
  }

  @Source({ name: 'quotes', version: () => 1 })
  async quote(): Promise<string> {
    return this.buyQuote();
  }

  @Effect({ type: 'metered' })
  async meter(): Promise<void> {
    sent.push('meter');
  }

  @Effect({ inline: { placeholder: () => 'quote' } })
  async buyQuote(): Promise<string> {
    sent.push('quote');
    return 'q1';
  }
}

let lab: Lab;
const payments = () => lab.dataSource.query('TABLE payment');
beforeAll(async () => {
  lab = await startScriptedApp({
    providers: [Rates, { provide: 'GATEWAY', useValue: gateway }],
    options: { effects: [{ provider: 'GATEWAY', methods: ['charge'], type: 'charged' }] },
  });
});
beforeEach(async () => {
  sent.length = 0;
  await lab.reset('CREATE TABLE payment (status text)');
});
afterAll(() => lab.close());

it("a handler that branches on a deferred effect's result commits no guess, and is told why", async () => {
  const plan = await lab.preview(async (db) => {
    await db.query('INSERT INTO payment VALUES ($1)', [(await gateway.charge()) ? 'PAID' : 'declined']);
  });
  const { body } = await lab.execute(plan).expect(409);
  expect(body).toMatchObject({
    code: 'plan_diverged',
    repair: expect.stringMatching(/result of charged.*inline/),
  });
  expect([await payments(), sent]).toEqual([[], []]);
});

it('what a source writes and sends is in the plan, and happens once', async () => {
  const { plan } = await lab.run(() => lab.app.get(Rates).read());
  expect([outline(plan), plan.effects.map(({ type }) => type)]).toEqual([['insert payment x1'], ['metered']]);
  expect([await payments(), sent]).toEqual([[{ status: 'lookup' }], ['meter']]);
});

it('an inline effect inside a source is called once', async () => {
  const { returned } = await lab.run(() => lab.app.get(Rates).quote());
  expect([returned, sent]).toEqual(['q1', ['quote']]);
});
