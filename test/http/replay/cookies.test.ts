import { Controller, Inject, Post, Res, UnauthorizedException, UseGuards } from '@nestjs/common';
import { Plannable } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { Note, notesApp, PLATFORMS, ready } from '../../support/notes-app.js';
import { NameGuard } from '../../support/app.js';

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
