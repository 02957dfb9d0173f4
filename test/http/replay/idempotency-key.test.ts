import { BadRequestException, Controller, Headers, Inject, Post, Req, UseGuards } from '@nestjs/common';
import { Plannable } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { Note, notesApp, PLATFORMS, ready, texts } from '../../support/notes-app.js';
import { NameGuard } from '../../support/app.js';

@Controller()
@UseGuards(NameGuard)
class Payments {
  constructor(@Inject(DataSource) private readonly db: DataSource) {}

  @Post('payments')
  @Plannable()
  async pay(@Headers('idempotency-key') key: string) {
    if (!key) throw new BadRequestException('Send an Idempotency-Key.');
    const payment = { text: key };
    return (await this.db.manager.findOneBy(Note, payment)) ?? this.db.manager.save(Note, payment);
  }

  @Post('copied')
  @Plannable()
  copied(@Req() request) {
    return this.db.manager.save(Note, { text: (request.raw ?? request).key });
  }
}

describe.each(PLATFORMS)('on %s, a handler', (platform) => {
  const app = notesApp({ platform, controllers: [Payments] });
  const preview = (key: string) => ready(app, app.http.post('/payments/plan').set('Idempotency-Key', key));

  it("gets the preview's Idempotency-Key in both runs, whatever key the execute request has", async () => {
    const plan = await preview('first');
    await app.http.post(plan.links.execute).set('Idempotency-Key', 'another').expect(200);
    await app.http.post('/payments').set('Idempotency-Key', 'first').expect(201);
    expect(await texts(app)).toEqual(['first']);
  });

  it('finds what a direct call stored under the key', async () => {
    await app.http.post('/payments').set('Idempotency-Key', 'second').expect(201);
    const plan = await preview('second');
    await app.http.post(plan.links.execute).expect(200);
    expect([plan.changes, await texts(app)]).toEqual([[], ['second']]);
  });

  it("has the same request's digest under any key", async () => {
    expect((await preview('third')).request_digest).toBe((await preview('fourth')).request_digest);
  });
});

describe.each(PLATFORMS)('on %s, middleware that keeps answers by their key', (platform) => {
  const answers = new Map();
  const app = notesApp({
    platform,
    controllers: [Payments],
    configure: (nest) =>
      nest.use((request, response, next) => {
        if (request.url.startsWith('/plans/')) return next();
        request.key = request.headers['idempotency-key'];
        if (!request.key) return response.writeHead(400).end();
        if (answers.has(request.key)) return response.writeHead(201).end(answers.get(request.key));
        const end = response.end.bind(response);
        response.end = (body) => (answers.set(request.headers['idempotency-key'], String(body)), end(body));
        next();
      }),
  });
  const post = (path: string, key: string) => app.http.post(path).set('Idempotency-Key', key);

  it("never gives a direct call a preview's answer", async () => {
    await ready(app, post('/payments/plan', 'previewed'));
    await post('/payments', 'previewed').expect(201);
    expect(await texts(app)).toEqual(['previewed']);
  });

  it.each(['payments', 'copied'])('keeps the answer of executing /%s', async (path) => {
    const { links } = await ready(app, post(`/${path}/plan`, path));
    await app.http.post(links.execute).expect(200);
    await post(`/${path}`, path).expect(201);
    expect(await texts(app)).toEqual([path]);
  });
});
