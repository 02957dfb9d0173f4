import fastifyCookie from '@fastify/cookie';
import fastifySession from '@fastify/session';
import { jest } from '@jest/globals';
import * as common from '@nestjs/common';
import * as core from '@nestjs/core';
import { Controller, Get, Injectable, Param, Post, Req, Res, Session, UseGuards } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { JwtService } from '@nestjs/jwt';
import { AuthGuard, PassportStrategy } from '@nestjs/passport';
import session from 'express-session';
import { Plannable, PlanContext } from 'nestjs-plannable';
import { ExtractJwt, Strategy } from 'passport-jwt';
import request from 'supertest';
import { DataSource } from 'typeorm';
import { NameGuard, SECRET } from '../../support/app.js';
import { carryOut, Note, notesApp, PLATFORMS, ready, texts } from '../../support/notes-app.js';

// The throttler is CommonJS, and jest cannot require() Nest's ES modules. So it is handed the ones already loaded.
jest.doMock('@nestjs/common', () => common);
jest.doMock('@nestjs/core', () => core);
const { Throttle, ThrottlerGuard, ThrottlerModule } = await import('@nestjs/throttler');

const jwt = new JwtService({ secret: SECRET });
const banned = new Set();

@Injectable()
class JwtStrategy extends PassportStrategy(Strategy) {
  constructor() {
    super({ jwtFromRequest: ExtractJwt.fromAuthHeaderAsBearerToken(), secretOrKey: SECRET });
  }

  validate({ sub }) {
    return banned.has(sub) ? null : { id: sub };
  }
}

@Injectable()
class JwtGuard extends AuthGuard('jwt') {}

const sessionGuard = { canActivate: (context) => 'user' in context.switchToHttp().getRequest().session };

@Controller()
class NotesController {
  constructor(private readonly db: DataSource) {}

  @Post('signed')
  @UseGuards(JwtGuard)
  @Plannable()
  signed(@Req() { user }) {
    return this.db.manager.save(Note, { text: user.id });
  }

  @Post('limited')
  @UseGuards(NameGuard)
  @Throttle({ default: { limit: 3, ttl: 600_000 } })
  @Plannable()
  limited() {
    return this.db.manager.save(Note, { text: 'limited' });
  }

  @Post('login/:name')
  login(@Session() state, @Param('name') name: string) {
    Object.assign(state, { user: name, cart: ['tea'] });
  }

  @Get('cart')
  cart(@Session() { cart, ordered }) {
    return { cart, ordered };
  }

  @Post('checkout')
  @UseGuards(sessionGuard)
  @Plannable()
  checkout(@Session() state) {
    state.ordered = true;
    return this.db.manager.save(Note, { text: state.cart.pop() });
  }

  @Post('checkout-by-hand')
  @UseGuards(sessionGuard)
  @Plannable()
  async checkoutByHand(@Session() state, @Res() response) {
    response.send(await this.checkout(state));
  }
}

describe.each(PLATFORMS)('on %s', (platform) => {
  describe('Passport', () => {
    const app = notesApp({
      platform,
      controllers: [NotesController],
      providers: [JwtStrategy],
      options: { guards: [JwtGuard] },
    });
    const as = (sub, options = {}) => app.as(jwt.sign({ sub }, options));
    afterEach(() => banned.clear());

    it('executes with a newer token of the same user', async () => {
      await carryOut(app, as('ada').post('/signed/plan'), as('ada', { jwtid: 'newer' }));
      expect(await texts(app)).toEqual(['ada']);
    });

    it('refuses a bad token, an expired one, another user and a user who was banned since', async () => {
      await app.as('forged').post('/signed/plan').expect(401);
      const { links } = await ready(app, as('ada').post('/signed/plan'));
      await as('ada', { expiresIn: -1 }).post(links.execute).expect(401);
      await as('eve').post(links.execute).expect(404);
      banned.add('ada');
      await as('ada').post(links.execute).expect(401);
      expect(await texts(app)).toEqual([]);
    });
  });

  describe('a cookie session', () => {
    const store = new (platform === 'express' ? session : fastifySession).MemoryStore();
    const modes = new Set();
    const app = notesApp({
      platform,
      controllers: [NotesController],
      options: { guards: [sessionGuard], caller: (incoming) => incoming.session.user },
      configure: async (nest) => {
        for (const method of ['set', 'touch', 'compareAndSet'].filter((name) => name in store)) {
          const original = store[method].bind(store);
          store[method] = (...args) => {
            modes.add(nest.get(PlanContext).mode);
            return original(...args);
          };
        }
        const options = {
          secret: SECRET,
          store,
          resave: false,
          saveUninitialized: false,
          cookie: { secure: false },
        };
        if (platform === 'express') return nest.use(session(options));
        await nest.register(fastifyCookie);
        await nest.register(fastifySession, options);
      },
    });
    const logIn = async (name) => {
      const browser = request.agent(app.url);
      await browser.post(`/login/${name}`).expect(201);
      return browser;
    };

    it('identifies the caller', async () => {
      await request(app.url).post('/checkout/plan').expect(403);
      const { links } = await ready(app, (await logIn('ada')).post('/checkout/plan'));
      await request(app.url).post(links.execute).expect(403);
      await (await logIn('eve')).post(links.execute).expect(404);
      await (await logIn('ada')).post(links.execute).expect(200);
      expect(await texts(app)).toEqual(['tea']);
    });

    it.each(['checkout', 'checkout-by-hand'])(
      'is changed by executing %s, and not by its preview',
      async (path) => {
        const browser = await logIn('ada');
        const { links } = await ready(app, browser.post(`/${path}/plan`));
        await browser.get('/cart').expect({ cart: ['tea'] });
        await browser.post(links.execute).expect(200);
        await browser.get('/cart').expect({ cart: [], ordered: true });
        expect([...modes]).toEqual(['direct']);
      },
    );
  });

  describe('@nestjs/throttler', () => {
    const app = notesApp({
      platform,
      controllers: [NotesController],
      imports: [ThrottlerModule.forRoot([{ limit: 100, ttl: 600_000 }])],
      providers: [{ provide: APP_GUARD, useClass: ThrottlerGuard }],
    });

    it("counts a preview, an execution and a direct call once each against the route's limit", async () => {
      const preview = () => app.http.post('/limited/plan');
      await carryOut(app, preview().expect('x-ratelimit-remaining', '2'));
      const { links } = await ready(app, preview().expect('x-ratelimit-remaining', '0'));
      await app.http.post('/limited').expect(429);
      await preview().expect(429).expect('retry-after', /^\d+$/);
      await app.http.post(links.execute).expect(429);
      expect((await app.http.get(links.self)).body.status).toBe('ready');
      expect(await texts(app)).toEqual(['limited']);
    });
  });
});
