import { Injectable } from '@nestjs/common';
import { Source } from 'nestjs-plannable';
import { createDatabase } from '../support/database.js';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';

class Pair {
  constructor(readonly symbol: string) {}
  key() {
    return this.symbol;
  }
}
class ListedPair extends Pair {}

class SignedPair extends Pair {
  #signature = 's';
  sign() {
    return this.#signature;
  }
}

let rates: Record<string, number>;
const lookUp = (pair: Pair) => rates[pair.key()];

@Injectable()
class Rates {
  @Source({ name: 'by_field', version: (rate: number) => rate })
  async byField(pair): Promise<number> {
    return rates[pair.symbol];
  }

  @Source({ name: 'by_method', version: (rate: number) => rate })
  async byMethod(pair): Promise<number> {
    return rates[pair.key()];
  }

  @Source({ name: 'indirectly', version: (rate: number) => rate })
  async indirectly(pair): Promise<number> {
    return lookUp(pair);
  }

  @Source({ name: 'unversioned', maxAge: 60_000 })
  async unversioned(pair): Promise<number> {
    return rates[pair.key()];
  }
}

let database, lab: Lab;
const start = (plannable = {}) =>
  startScriptedApp({ database, plannable, providers: [Rates], options: { classes: [ListedPair] } });
const read = (method: keyof Rates, pair: Pair) => () => lab.app.get(Rates)[method](pair);

async function restart(plannable = {}) {
  await lab.close();
  lab = await start(plannable);
}

beforeAll(async () => void (database = await createDatabase()));
beforeEach(async () => {
  rates = { EUR: 2 };
  lab = await start();
});
afterEach(() => lab.close());
afterAll(() => database.close());

describe.each([
  ['reads a field of an unknown class', read('byField', new Pair('EUR'))],
  ['reads a field of a class with private state', read('byField', new SignedPair('EUR'))],
  ['calls a method of a listed class', read('byMethod', new ListedPair('EUR'))],
])('a source that %s', (_name, handler) => {
  it('answers as in a direct call, and is read again by another instance', async () => {
    const direct = await lab.direct(handler).expect(201);
    const [first, second] = [await lab.preview(handler), await lab.preview(handler)];
    await restart();
    lab.use(handler);
    expect((await lab.execute(first).expect(200)).body.result.body).toEqual(direct.body);
    rates.EUR = 3;
    expect((await lab.execute(second)).body.code).toBe('plan_stale');
  });
});

it('a source that calls a method of an unknown class blocks the plan, and names the class', async () => {
  const plan = await lab.preview(read('byMethod', new Pair('EUR')));
  expect([blockers(plan), plan.validation[0].repair]).toEqual([
    ['source_not_repeatable'],
    expect.stringContaining('classes: [Pair]'),
  ]);
});

it('a plan is not executed if reading its source again reaches a method that was not stored', async () => {
  const plan = await lab.preview(read('indirectly', new Pair('EUR')));
  expect((await lab.execute(plan)).body.detail).toContain('indirectly could not be read again');
});

it('a source that is never read again may call any method of its arguments', async () => {
  await restart({ isolation: { class: 'bounded-staleness', maxAge: 60_000 } });
  expect((await lab.run(read('unversioned', new Pair('EUR')))).returned).toBe(2);
});
