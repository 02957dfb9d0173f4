import cookie from '@fastify/cookie';
import fastifySession from '@fastify/session';
import { BadRequestException, Controller, Get, Inject, Param, Post, Req, UseGuards } from '@nestjs/common';
import expressSession from 'express-session';
import { PlanContext, Plannable } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { NameGuard, SECRET } from '../../support/app.js';
import { Note, notesApp, PLATFORMS, ready } from '../../support/notes-app.js';

const call = (holder, method, ...args) =>
  new Promise((resolve, reject) =>
    holder[method](...args, (error) => (error ? reject(error) : resolve(undefined))),
  );

const ACTIONS = {
  destroy: (request) => call(request.session, 'destroy'),
  regenerate: async (request) => {
    await call(request.session, 'regenerate');
    request.session.cart = ['new'];
  },
  empty: (request) => request.session.cart.splice(0),
  remove: (request) => delete request.session.cart,
  save: async (request) => {
    request.session.cart.push('saved');
    await call(request.session, 'save');
    request.session.cart.push('later');
  },
};

@Controller('shop')
@UseGuards(NameGuard)
class Shop {
  constructor(
    @Inject(DataSource) private readonly db: DataSource,
    @Inject(PlanContext) private readonly plan: PlanContext,
  ) {}

  @Post('fill')
  fill(@Req() { session }) {
    session.cart = ['tea'];
  }

  @Get('cart')
  cart(@Req() { session }) {
    return { cart: session.cart };
  }

  @Post('do/:action/:outcome')
  @Plannable()
  async act(@Req() request, @Param() { action, outcome }) {
    await ACTIONS[action](request);
    if (outcome === 'diverge') await this.db.manager.insert(Note, { text: this.plan.mode });
    if (outcome === 'refuse') throw new BadRequestException();
  }
}

describe.each(PLATFORMS)('on %s, the session', (platform) => {
  const app = notesApp({
    platform,
    controllers: [Shop],
    configure: async (nest) => {
      if (platform === 'express')
        return nest.use(expressSession({ secret: SECRET, resave: false, saveUninitialized: false }));
      await nest.register(cookie);
      await nest.register(fastifySession, {
        secret: SECRET,
        saveUninitialized: false,
        cookie: { secure: false },
      });
    },
  });

  /** A browser with a cart, and a way to read the cart both with its present cookie and with its first. */
  async function shopper(name = 'ada') {
    const browser = app.as(name);
    const [first] = (await browser.post('/shop/fill').expect(201)).headers['set-cookie'];
    const carts = async () => [
      (await browser.get('/shop/cart')).body.cart,
      (await app.as(name).get('/shop/cart').set('cookie', first.split(';')[0])).body.cart,
    ];
    return { browser, carts };
  }

  describe.each(Object.keys(ACTIONS))('after %s', (action) => {
    it('is as it was after a preview, and as the direct call leaves it after the execute', async () => {
      const [direct, { browser, carts }] = [await shopper(), await shopper()];
      await direct.browser.post(`/shop/do/${action}/commit`).expect(201);
      expect(await direct.carts()).not.toEqual([['tea'], ['tea']]);

      const { links } = await ready(app, browser.post(`/shop/do/${action}/commit/plan`));
      expect(await carts()).toEqual([['tea'], ['tea']]);
      await browser.post(links.execute).expect(200);
      expect(await carts()).toEqual(await direct.carts());
    });

    it('is as it was after a refused execute', async () => {
      const { browser, carts } = await shopper();
      const { links } = await ready(app, browser.post(`/shop/do/${action}/diverge/plan`));
      await browser.post(links.execute).expect(409);
      expect(await carts()).toEqual([['tea'], ['tea']]);
    });
  });

  it('counts as written for the limit on guesses', async () => {
    const { browser } = await shopper('guesser');
    const statuses = [];
    while (statuses.length < 7) statuses.push((await browser.post('/shop/do/empty/refuse/plan')).status);
    expect([statuses[0], statuses.at(-1)]).toEqual([200, 429]);
  });
});
