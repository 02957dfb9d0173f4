import {
  Controller,
  Get,
  Inject,
  Post,
  Res,
  Session,
  UnauthorizedException,
  UseGuards,
} from '@nestjs/common';
import session from 'express-session';
import { Plannable } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { Note, notesApp, PLATFORMS, ready } from '../../support/notes-app.js';
import { NameGuard, SECRET } from '../../support/app.js';

const COOKIES = ['cart=live-cart; Path=/; HttpOnly', 'step=live-step'];

@Controller('shop')
@UseGuards(NameGuard)
class Shop {
  constructor(@Inject(DataSource) private readonly db: DataSource) {}

  @Post('cart')
  @Plannable()
  async add(@Res({ passthrough: true }) response) {
    response.header('set-cookie', COOKIES);
    await this.db.manager.save(Note, { text: String(await this.db.manager.count(Note)) });
  }

  @Post('session')
  @Plannable()
  keep(@Session() state) {
    state.cart = ['tea'];
  }

  @Get('session')
  show(@Session() { cart }) {
    return { cart };
  }

  @Post('refusing')
  @Plannable()
  refuse(@Res({ passthrough: true }) response) {
    response.header('set-cookie', 'cart=; Max-Age=0');
    throw new UnauthorizedException();
  }
}

describe.each(PLATFORMS)("on %s, a handler's cookies", (platform) => {
  const app = notesApp({ platform, controllers: [Shop] });

  it('are headers of the execute that committed, and of no other answer', async () => {
    const preview = await app.http.post('/shop/cart/plan');
    const twin = await ready(app, app.http.post('/shop/cart/plan'));
    const first = await app.http.post(preview.body.links.execute).expect(200);
    const repeat = await app.http.post(preview.body.links.execute).expect(200);
    const stale = await app.http.post(twin.links.execute).expect(409);

    // With no Path, a browser would keep the second for the folder of the execute's own URL.
    expect(first.headers['set-cookie']).toEqual([COOKIES[0], `${COOKIES[1]}; Path=/shop`]);
    expect([preview, repeat, stale].map(({ headers }) => headers['set-cookie'])).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
    expect([preview, first, repeat, stale].map(({ text }) => text).join()).not.toContain('live-');
  });

  it('do not come with a refusal that a preview passes on', async () => {
    const { headers } = await app.http.post('/shop/refusing/plan').expect(401);
    expect(headers['set-cookie']).toBeUndefined();
  });
});

describe('what middleware adds as the answer is sent', () => {
  const app = notesApp({
    controllers: [Shop],
    configure: (nest) =>
      nest.use('/shop', (_request, response, next) => {
        const end = response.end.bind(response);
        response.end = () => {
          response.append('set-cookie', 'sid=live-session; Path=/').type('text').set('content-length', '6');
          return end('signed');
        };
        next();
      }),
  });

  it('is in the result and its repeats, apart from its cookie', async () => {
    const { links } = await ready(app, app.http.post('/shop/cart/plan'));
    const [first, repeat] = [await app.http.post(links.execute), await app.http.post(links.execute)];
    expect(first.headers['set-cookie']).toContain('sid=live-session; Path=/');
    expect([first.body.result.body, repeat.body.result]).toEqual(['signed', first.body.result]);
    expect(first.text).not.toContain('live-');
  });
});

describe('a session that is saved with every request', () => {
  const app = notesApp({
    controllers: [Shop],
    configure: (nest) => nest.use(session({ secret: SECRET, resave: true, saveUninitialized: true })),
  });

  it.each([
    ['a new visitor', false],
    ['a returning one', true],
  ])('keeps what the handler put in it for %s', async (_name, isReturning) => {
    const browser = app.as('ada');
    if (isReturning) await browser.get('/shop/session');
    const { links } = await ready(app, app.as('ada').post('/shop/session/plan'));
    await browser.post(links.execute).expect(200);
    await browser.get('/shop/session').expect({ cart: ['tea'] });
  });
});
