import { Controller, Inject, Injectable, Post, UseGuards } from '@nestjs/common';
import { Effect, Plannable } from 'nestjs-plannable';
import { setImmediate } from 'node:timers/promises';
import { NameGuard } from '../support/app.js';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';

const sent: unknown[] = [];

@Injectable()
class Mailer {
  @Effect({ type: 'mail', describe: (user: { email: string }) => ({ to: user.email }) })
  async send(user): Promise<{ id: string }> {
    sent.push(user);
    return { id: 'real' };
  }

  @Effect() async post(data): Promise<void> {
    sent.push(data);
  }

  @Effect({ describe: async () => 'late' }) async lazy(): Promise<void> {}
}

@Controller()
@UseGuards(NameGuard)
class Returning {
  constructor(@Inject(Mailer) private readonly mailer: Mailer) {}

  @Post('one') @Plannable() one() {
    return this.mailer.post('x');
  }

  @Post('all') @Plannable() all() {
    return Promise.all(['x'].map((text) => this.mailer.post(text)));
  }
}

let lab: Lab;
let mailer: Mailer;
const ada = { email: 'ada@example.com' };

beforeAll(async () => {
  lab = await startScriptedApp({ providers: [Mailer], controllers: [Returning] });
  mailer = lab.app.get(Mailer);
});
afterAll(() => lab.close());
beforeEach(() => void sent.splice(0));

async function delivered(count: number) {
  while (sent.length < count) await setImmediate();
  return sent;
}

describe('an effect', () => {
  it('is listed by a preview, and made in order after the execution', async () => {
    const data = { at: new Date(0), bytes: Buffer.from('a') };
    const plan = await lab.preview(async () => {
      await mailer.send(ada);
      await mailer.post(data);
    });
    expect(plan.effects.map(({ type, items, irreversible }) => [type, items, irreversible])).toEqual([
      ['mail', [{ to: ada.email }], true],
      ['mailer_post', [{ $hidden: true }], true],
    ]);
    expect(sent).toEqual([]);
    await lab.execute(plan).expect(200);
    expect(await delivered(2)).toEqual([ada, data]);
  });

  it('is the plain method in a direct call', async () => {
    await lab.direct(() => mailer.send(ada)).expect(201, { returned: { id: 'real' } });
  });

  it('is compared by its description alone, and gets the arguments of the execution', async () => {
    await lab.run(async (_db, { mode }) => {
      await mailer.send({ ...ada, mode });
    });
    expect(await delivered(1)).toEqual([{ ...ada, mode: 'execute' }]);
  });

  it('is compared by its arguments when it has no description', async () => {
    const plan = await lab.preview(async (_db, { mode }) => {
      await mailer.post(mode);
    });
    expect((await lab.execute(plan).expect(409)).body).toMatchObject({
      code: 'plan_diverged',
      repair: expect.stringContaining('describe'),
    });
    expect(sent).toEqual([]);
  });

  it('is captured when it is not awaited, even after a query', async () => {
    const { plan } = await lab.run((db) => {
      mailer.send(ada).catch(() => undefined);
      void db.query('SELECT 1').then(() => mailer.send(ada));
    });
    expect(plan.effects[0].count).toBe(2);
    expect(await delivered(2)).toEqual([ada, ada]);
  });

  it.each(['one', 'all'])('may be returned from the route /%s', async (route) => {
    const direct = await lab.http.post(`/${route}`).expect(201);
    const { body: plan } = await lab.http.post(`/${route}/plan`).expect(200);
    expect(blockers(plan)).toEqual([]);
    const { body } = await lab.execute(plan).expect(200);
    expect(body.result.body ?? {}).toEqual(direct.body);
    expect(await delivered(2)).toEqual(['x', 'x']);
  });

  const quietly = (work) => async () => {
    try {
      await work();
    } catch {}
  };
  it.each([
    ['effect_result_used', 'a field of its result is read', async () => (await mailer.send(ada)).id],
    [
      'effect_result_used',
      'its result is stored',
      async (db) => db.query('SELECT $1::text', [await mailer.send(ada)]),
    ],
    [
      'effect_result_used',
      'its result is in the response',
      async () => ({ receipt: await mailer.send(ada) }),
    ],
    [
      'effect_result_used',
      'the handler catches what follows',
      quietly(async () => (await mailer.send(ada)).id.length),
    ],
    [
      'effect_result_used',
      'another effect gets its result',
      async () => void mailer.post(await mailer.send(ada)),
    ],
    ['effect_not_serializable', 'an argument holds a function', () => void mailer.post({ done() {} })],
    [
      'effect_not_describable',
      'describe throws, and the handler catches it',
      quietly(() => mailer.send(null)),
    ],
    ['effect_not_describable', 'describe is async', () => void mailer.lazy()],
  ])('gives %s when %s', async (code, _name, handler) => {
    expect(blockers(await lab.preview(handler))).toEqual([code]);
    expect(sent).toEqual([]);
  });
});
