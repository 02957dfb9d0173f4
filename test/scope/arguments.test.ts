import { Body, Controller, Inject, Injectable, Post, Scope, UseGuards } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import dayjs from 'dayjs';
import { Decimal } from 'decimal.js';
import { DeadLetters, Effect, Plannable } from 'nestjs-plannable';
import { Column, Entity, PrimaryColumn } from 'typeorm';
import { NameGuard } from '../support/app.js';
import { createDatabase } from '../support/database.js';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { requireWithNest } from '../support/require-with-nest.js';
import { until } from '../support/until.js';

const { ClsModule, ClsService } = requireWithNest('nestjs-cls');

const sent = [];
let down = false;
let use;
const deliver = (value) => {
  if (down) throw new Error('The receiver is down.');
  sent.push(value);
};

@Entity('member')
class Member {
  @PrimaryColumn('int') id = 1;
  @Column('text') passwordHash = 'hash';
  greet(word: string) {
    return `${word} ${this.id}`;
  }
  toJSON() {
    return { id: this.id };
  }
}

class Money {
  #cents: number;
  constructor(cents: number) {
    this.#cents = cents;
  }
  get parts() {
    return [Math.floor(this.#cents / 100), this.#cents % 100];
  }
  toJSON() {
    return (this.#cents / 100).toFixed(2);
  }
  toString() {
    return `$${this.toJSON()}`;
  }
}

class Basket {
  items = [2, 3];
  total() {
    return this.items.reduce((sum, item) => sum + item);
  }
}
class ListedBasket extends Basket {}
class TypedBasket extends Basket {}
class Cancelled {}

class Counter {
  #count = 0;
  next() {
    return ++this.#count;
  }
}

class Members extends Array {
  toJSON() {
    return Array.from(this, ({ id }) => id);
  }
}
class UnlistedMembers extends Members {}

class Tally extends Map<string, number> {
  step = 1;
  override set(key: string, count: number) {
    return super.set(key, count + 1);
  }
  toJSON() {
    return Object.fromEntries(this);
  }
}

class Tags extends Set {
  toJSON() {
    return [...this].join();
  }
}

class Day extends Date {
  override toJSON() {
    return this.toISOString().slice(0, 10);
  }
}

class Link extends URL {
  override toJSON() {
    return this.pathname;
  }
}

class Digest extends Uint8Array {
  toJSON() {
    return Buffer.from(this).toString('hex');
  }
}

@Injectable()
class Courier {
  @Effect() async send(value): Promise<void> {
    deliver(use(value));
  }

  @Effect() async sendBasket(basket: TypedBasket): Promise<void> {
    deliver(basket.total());
  }

  @Effect() async announce(event): Promise<void> {
    deliver(event instanceof Cancelled);
  }
}

@Injectable({ scope: Scope.REQUEST })
class Signature {
  text = '';
}

@Injectable({ scope: Scope.REQUEST })
class Mailer {
  readonly language: string;

  constructor(
    @Inject(REQUEST) private readonly request,
    @Inject(Signature) private readonly signature: Signature,
    @Inject(ClsService) private readonly cls,
  ) {
    this.language = request.headers['accept-language'];
  }

  @Effect() async send(): Promise<void> {
    const { language, request, signature, cls } = this;
    deliver([language, request.get('Accept-Language'), request.user.id, signature.text, cls.get('zone')]);
  }

  @Effect() async forward(): Promise<void> {
    deliver(this.request.headers.authorization);
  }
}

@Controller()
@UseGuards(NameGuard)
class Letters {
  constructor(
    @Inject(Mailer) private readonly mailer: Mailer,
    @Inject(Signature) private readonly signature: Signature,
    @Inject(ClsService) private readonly cls,
  ) {}

  @Post('letters')
  @Plannable()
  async post(@Body() { method, zones }) {
    for (const zone of zones) {
      this.signature.text = `From ${zone}`;
      this.cls.set('zone', zone);
      await this.mailer[method]();
    }
  }
}

let database, lab: Lab;
const start = (delivery = { attempts: 1 }) =>
  startScriptedApp({
    database,
    entities: [Member],
    imports: [ClsModule.forRoot({ middleware: { mount: true } })],
    controllers: [Letters],
    providers: [Courier, Mailer, Signature],
    options: { delivery, classes: [ListedBasket, Counter, Members, Tally] },
  });
const courier = () => lab.app.get(Courier);

beforeAll(async () => void (database = await createDatabase()));
beforeEach(async () => {
  [sent.length, down] = [0, false];
  lab = await start();
});
afterEach(() => lab.close());
afterAll(() => database.close());

/** Executes a plan while the receiver is down, and has a new instance of the app try its effects again. */
async function retryAfterRestart(plan, count = 1) {
  down = true;
  await lab.execute(plan).expect(200);
  await until(async () => (await lab.app.get(DeadLetters).list()).length === count);
  await lab.close();
  [lab, down] = [await start(), false];
  for (const { id } of await lab.app.get(DeadLetters).list()) {
    await lab.app.get(DeadLetters).retry(id);
    await until(
      async () =>
        (await lab.dataSource.query(`SELECT FROM plannable.outbox WHERE state = 'pending'`)).length === 0,
    );
  }
}

describe.each([
  [
    'an entity',
    () => new Member(),
    (member) => [JSON.stringify(member), member.greet('Hi'), member instanceof Member],
  ],
  [
    'a value with private state',
    () => ({ price: new Money(1250) }),
    ({ price }) => [JSON.stringify(price), `${price}`, price.parts],
  ],
  [
    'a dayjs date',
    () => dayjs('2030-01-02T03:04:05Z'),
    (day) => [`${day}`, day.add(1, 'day').toISOString(), dayjs.isDayjs(day)],
  ],
  ['a decimal', () => new Decimal('12.50'), (amount) => [amount.plus(1).toFixed(2), JSON.stringify(amount)]],
  ['an instance of a listed class', () => [new ListedBasket()], ([basket]) => basket.total()],
  ['an object with a toJSON of its own', () => ({ secret: 1, toJSON: () => 'short' }), JSON.stringify],
  ['a typed array', () => new Uint8Array([1, 2]), JSON.stringify],
  [
    'a subclass of Array',
    () => Members.from([{ id: 1, passwordHash: 'hash' }]),
    (members) => [JSON.stringify([members, members.filter(Boolean)]), members instanceof Members],
  ],
  ['a subclass of Map', () => new Tally([['a', 1]]), (tally) => [JSON.stringify(tally), tally.step]],
  ['a subclass of Set', () => new Tags(['a', 'b']), (tags) => [JSON.stringify(tags), tags.has('a')]],
  ['a subclass of Date', () => new Day(5), (day) => [JSON.stringify(day), day.getTime()]],
  ['a subclass of URL', () => new Link('https://example.com/a'), (link) => [JSON.stringify(link), link.host]],
  ['a subclass of Uint8Array', () => new Digest([1, 255]), (digest) => [JSON.stringify(digest), digest[1]]],
  ['an array with a field', () => Object.assign([1], { total: 9 }), (page) => [...page, page.total]],
  [
    'a date with a toJSON of its own',
    () => Object.assign(new Date(5), { toJSON: () => 'soon' }),
    JSON.stringify,
  ],
  [
    'a subclass that is shared, and holds itself',
    () => {
      const [day, members, shared] = [new Day(5), new Members(), {}];
      members.push(members);
      return [day, members, shared, day, shared];
    },
    ([day, members, shared, ...again]) => [members[0] === members, again[0] === day, again[1] === shared],
  ],
])('%s', (_name, make, look) => {
  it('acts in the first delivery and in a retry after a restart as it does in a direct call', async () => {
    use = look;
    const handler = async () => {
      await courier().send(make());
    };
    await lab.direct(handler).expect(201);
    await lab.run(handler);
    await retryAfterRestart(await lab.preview(handler));
    expect(sent).toEqual([look(make()), look(make()), look(make())]);
  });
});

it("a class needs no listing if it is the type of an effect's parameter", async () => {
  await retryAfterRestart(
    await lab.preview(async () => {
      await courier().sendBasket(new TypedBasket());
    }),
  );
  expect(sent).toEqual([5]);
});

it.each([
  ['has methods', () => courier().send(new Basket()), 'classes: [Basket]'],
  ['is told apart with instanceof', () => courier().announce(new Cancelled()), 'classes: [Cancelled]'],
  ['is an array with a toJSON', () => courier().send(new UnlistedMembers()), 'classes: [UnlistedMembers]'],
  ['has methods that need its private state', () => courier().send(new Counter()), 'Pass plain data'],
])('an argument that could not be rebuilt blocks the plan if it %s', async (_name, call, repair) => {
  const plan = await lab.preview(async () => {
    await call();
  });
  expect([blockers(plan), plan.validation[0].repair]).toEqual([
    ['effect_not_serializable'],
    expect.stringContaining(repair),
  ]);
});

it('arguments that differ only in what their toJSON gives are not the planned ones', async () => {
  const plan = await lab.preview(async (_db, { mode }) => {
    await courier().send(new Money(mode === 'preview' ? 100 : 900));
  });
  expect([(await lab.execute(plan)).body.code, sent]).toEqual(['plan_diverged', []]);
});

it('subclasses of a built-in type that differ only in a field are not the planned arguments', async () => {
  const plan = await lab.preview(async (_db, { mode }) => {
    await courier().send(Object.assign(new Tally(), { step: mode === 'preview' ? 1 : 2 }));
  });
  expect([(await lab.execute(plan)).body.code, sent]).toEqual(['plan_diverged', []]);
});

describe('a request-scoped provider', () => {
  const post = (path: string, method: string, zones: string[]) =>
    lab.http.post(path).set('Accept-Language', 'nb').send({ method, zones });

  it('sees its request, its fields and the CLS store as they were at each call, even after a restart', async () => {
    await post('/letters', 'send', ['Oslo', 'Bergen']).expect(201);
    const direct = sent.splice(0);
    expect(direct[0]).toEqual(['nb', 'nb', 'ada', 'From Oslo', 'Oslo']);
    await lab.execute((await post('/letters/plan', 'send', ['Oslo', 'Bergen'])).body).expect(200);
    expect(sent.splice(0)).toEqual(direct);
    await retryAfterRestart((await post('/letters/plan', 'send', ['Oslo', 'Bergen'])).body, 2);
    expect(sent).toEqual(direct);
  });

  it('keeps the credentials for a retry in the same process', async () => {
    await lab.close();
    [lab, down] = [await start({ attempts: 1000, backoff: 5 }), true];
    await lab.execute((await post('/letters/plan', 'forward', ['Oslo'])).body).expect(200);
    down = false;
    await until(() => sent.length > 0);
    expect(sent).toEqual(['Bearer ada']);
  });

  it('fails in another process, and sends nothing, if it needs the credentials', async () => {
    await retryAfterRestart((await post('/letters/plan', 'forward', ['Oslo'])).body);
    const [{ error }] = await lab.app.get(DeadLetters).list();
    expect([sent, error]).toEqual([
      [],
      expect.stringContaining('request.headers.authorization was not stored'),
    ]);
  });
});
