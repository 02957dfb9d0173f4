import { createHash } from 'node:crypto';
import { when } from 'nestjs-plannable';
import { html } from '../../../lib/http/review/html.js';
import { startScriptedApp, type Lab } from '../../support/scripted-app.js';

it.each([
  [`<a b="c" d='&'>`, '&#60;a b=&#34;c&#34; d=&#39;&#38;&#39;&#62;'],
  ['a\u202Eb\u2066c\u0000d\ne\u2028', 'a\\u202eb\\u2066c\\u0000d\\u000ae\\u2028'],
  [['<', html`<br />`, 0, false, null], '&#60;<br />0'],
  ['Zoë שלום 👩‍👧', 'Zoë שלום 👩‍👧'],
])('the template writes %j as %j', (value, markup) => {
  expect(html`${value}`.markup).toBe(markup);
});

describe.each(['express', 'fastify'] as const)('on %s', (platform) => {
  let lab: Lab;
  beforeAll(async () => {
    lab = await startScriptedApp({
      platform,
      plannable: { approval: when.moreRowsThan(2) },
      options: { canApprove: ({ user }) => user.id === 'boss' },
    });
  });
  afterAll(() => lab.close());
  beforeEach(() =>
    lab.reset(
      `CREATE TABLE t (id serial PRIMARY KEY, note text); INSERT INTO t SELECT generate_series(1, 600), 'classified'`,
    ),
  );

  const preview = () => lab.preview((dataSource) => dataSource.query('DELETE FROM t'));
  const open = (user: string, url: string) => lab.as(user).get(url).accept('html');
  const submit = (user: string, url: string) => lab.as(user).post(url).accept('html').type('form').send('');
  const buttons = (text: string) => [...text.matchAll(/<button[^>]*>(\w+)/g)].map(([, label]) => label);

  it('only a client that prefers HTML gets a page', async () => {
    const { links } = await preview();
    const expected = {
      '*/*': 'application/json',
      'application/json, text/html': 'application/json',
      'text/html;q=0': 'application/json',
      'text/html;q=0.5, */*': 'application/json',
      'Text/HTML': 'text/html',
      'text/html, application/json; q=0.9': 'text/html',
      'text/html,application/xhtml+xml,*/*;q=0.8': 'text/html',
    };
    for (const [accept, type] of Object.entries(expected))
      expect([accept, (await lab.http.get(links.self).set('Accept', accept)).type]).toEqual([accept, type]);
  });

  it('a page allows its own style and forms, and no script, frame or cache', async () => {
    const { text, headers } = await open('boss', (await preview()).links.self).expect(200);

    const hash = createHash('sha256')
      .update(/<style>(.*)<\/style>/s.exec(text)[1])
      .digest('base64');
    expect(headers).toMatchObject({
      'content-security-policy': `default-src 'none'; style-src 'sha256-${hash}'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'`,
      'x-frame-options': 'DENY',
      'cache-control': 'no-store',
    });
  });

  it('the pages lead through every row, and show no hidden value', async () => {
    const ids = [];
    for (let url = (await preview()).links.self; url;) {
      const { text } = await open('boss', url).expect(200);
      expect(text).not.toContain('classified');
      ids.push(...[...text.matchAll(/<bdi>(\d+)<\/bdi>/g)].map(([, id]) => Number(id)));
      url = /href="([^"]+)">Next page/.exec(text)?.[1];
    }
    expect(ids.toSorted((a, b) => a - b)).toEqual(Array.from({ length: 600 }, (_, at) => at + 1));
  });

  it('the forms lead back to the page, which offers each person only what they can do', async () => {
    const { self } = (await preview()).links;
    expect(buttons((await open('ada', self)).text)).toEqual(['Withdraw']);
    expect(buttons((await open('boss', self)).text)).toEqual(['Approve', 'Reject']);

    await submit('boss', `${self}/approve`).expect(303).expect('Location', self);
    expect(buttons((await open('boss', self)).text)).toEqual(['Reject']);

    await submit('boss', `${self}/reject`).expect(303).expect('Location', self);
    const { text } = await open('ada', self);
    expect(text).toContain('The plan was rejected by boss.');
    expect(buttons(text)).toEqual([]);
  });

  it('an approver is shown the plans that wait', async () => {
    const { self } = (await preview()).links;

    expect((await open('boss', '/plans')).text).toContain(`href="${self}"`);
    expect((await open('eve', '/plans')).text).not.toContain(self);
  });

  it('a refusal is a page, with the status of the problem', async () => {
    const { self } = (await preview()).links;

    await open('eve', self)
      .expect(404, /plan_not_found/)
      .expect('Content-Type', /html/);
    await submit('eve', `${self}/reject`)
      .expect(404, /plan_not_found/)
      .expect('Content-Type', /html/);
    await submit('ada', `${self}/approve`)
      .expect(403, /self_approval/)
      .expect('Content-Type', /html/);
    await open('boss', `${self}/changes?cursor=x`)
      .expect(400, /invalid_cursor/)
      .expect('Content-Type', /html/);
  });
});
