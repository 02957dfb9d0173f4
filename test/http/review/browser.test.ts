import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import path from 'node:path';
import type { Browser, Locator, Page } from 'playwright-core';
import { changeRetention, removeMembers } from '../../sample-app/calls.js';
import { useWorkspace } from '../../sample-app/workspace.js';
import { chromiumPath, launchChromium } from './chromium.js';

const [suite, title] = chromiumPath
  ? [describe, 'in Chromium, with JavaScript off']
  : [describe.skip, 'in Chromium (skipped: put chromium on PATH, or set CHROMIUM_PATH)'];

suite(title, () => {
  const workspace = useWorkspace();
  let browser: Browser;
  let page: Page;

  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());
  beforeEach(async () => {
    page = await browser.newPage({ javaScriptEnabled: false, viewport: { width: 860, height: 600 } });
  });
  afterEach(() => page.close());

  const button = (name: string) => page.getByRole('button', { name });
  const summary = (text: string) => page.locator('summary', { hasText: text });
  const showsStatus = (text: string) => page.getByRole('status').getByText(text, { exact: true }).waitFor();
  const statusOf = async (plan) =>
    (await workspace.client().expect<{ status }>(200, 'GET', plan.links.self)).status;

  async function review(plan, user = 'iris') {
    await page.goto(workspace.url + plan.links.self);
    await page.getByLabel('Token').pressSequentially(`sample-token-${user}`);
    await page.keyboard.press('Enter');
    await page.waitForURL(workspace.url + plan.links.self);
  }

  async function tabToAndPress(target: Locator) {
    for (let presses = 0; presses < 20; presses++) {
      await page.keyboard.press('Tab');
      if (await target.and(page.locator(':focus')).count()) return page.keyboard.press('Enter');
    }
    throw new Error('The Tab key never reached it.');
  }

  /** Checks each width and scheme, and keeps a picture of it in the folder SCREENSHOTS, if that is set. */
  async function fitsEveryScreen(name: string) {
    for (const width of [360, 860]) {
      await page.setViewportSize({ width, height: 600 });
      for (const [colorScheme, background] of [
        ['dark', 'rgb(18, 22, 28)'],
        ['light', 'rgb(255, 255, 255)'],
      ] as const) {
        await page.emulateMedia({ colorScheme });
        const look = await page.evaluate(
          '[document.documentElement.scrollWidth, getComputedStyle(document.body).backgroundColor]',
        );
        expect(look).toEqual([width, background]);
        const folder = process.env.SCREENSHOTS;
        if (folder)
          await page.screenshot({
            path: path.join(folder, `${name}-${width}-${colorScheme}.png`),
            fullPage: true,
          });
      }
    }
  }

  it('an approver signs in, reviews and approves the removal of 37 contractors by keyboard', async () => {
    const plan = await workspace.preview(removeMembers());
    await review(plan);

    expect(await page.locator('h1').innerText()).toBe('Removes 37 members from Production support');
    expect(await page.locator('.points li').allInnerTexts()).toEqual([
      expect.stringMatching(/^Cannot be undone\s+Notification queued × 37$/),
      expect.stringMatching(/^Warning\s+Access to Production support stays for 4 of the 37/),
      expect.stringMatching(/^Cascade\s+Deletes 6 on_call rows/),
      expect.stringMatching(/^Consequence\s+Access retained via nested group × 4$/),
    ]);
    await fitsEveryScreen('waiting');

    await tabToAndPress(summary('Notification queued'));
    expect(await page.getByRole('cell', { name: /@example.com/ }).count()).toBe(20);
    await tabToAndPress(page.getByRole('link', { name: 'Next page' }));
    await page.getByText('21 to 37 of 37').waitFor();
    expect(await page.getByRole('cell', { name: /@example.com/ }).count()).toBe(17);
    await tabToAndPress(page.getByRole('link', { name: 'Back to the plan' }));
    await showsStatus('Awaiting approval');
    await tabToAndPress(button('Approve'));
    await showsStatus('Approved');

    expect(page.url()).toBe(workspace.url + plan.links.self);
    const { result } = await workspace.client().expect<{ result }>(200, 'POST', plan.links.execute);
    expect(result.body.removed).toBe(37);
    await workspace.client().waitForDelivery(plan.plan_id);
    await page.reload();
    await showsStatus('Executed');
    expect(await summary('Notification queued').innerText()).toContain('37 delivered');
    expect(await page.getByRole('button').count()).toBe(0);
  });

  it('markup in names stays text, and the plan can still be approved', async () => {
    const name = `</td></table><img src=x onerror="alert(1)"><button>Approve</button><script>alert('&amp;')</script>`;
    await workspace.dataSource.query(`UPDATE app_user SET name = $1 WHERE id IN (6, 7)`, [
      `${name}\u202Eabc`,
    ]);
    await workspace.dataSource.query(`UPDATE "group" SET name = $1 WHERE id = 1`, [`</title>${name}`]);
    const plan = await workspace.preview(removeMembers());
    await review(plan);
    await tabToAndPress(summary('Notification queued'));

    expect(await page.locator('h1').innerText()).toBe(`Removes 37 members from </title>${name}`);
    expect(await page.getByRole('cell', { name: `${name}\\u202eabc`, exact: true }).count()).toBe(2);
    expect(await page.locator('img, script').count()).toBe(0);
    await fitsEveryScreen('markup');
    await tabToAndPress(button('Approve'));
    await showsStatus('Approved');
    expect(await statusOf(plan)).toBe('ready');
  });

  it('an update shows its before and after', async () => {
    await review(await workspace.preview(changeRetention()), 'ada');

    expect(await page.getByRole('cell', { name: '30 → 14' }).isVisible()).toBe(true);
    await summary('stored_object').click();
    await fitsEveryScreen('update');
  });

  it('a page on another origin can neither approve nor reject, and the review page can', async () => {
    const plan = await workspace.preview(removeMembers());
    await review(plan);
    const forms = ['approve', 'reject'].map(
      (action) =>
        `<form method="post" action="${workspace.url}${plan.links.self}/${action}"><button>${action}</button></form>`,
    );
    // Another port of the same host, so that the browser does send the cookie.
    const other = http.createServer((_request, response) =>
      response.setHeader('content-type', 'text/html').end(forms.join('')),
    );
    await once(other.listen(0, '127.0.0.1'), 'listening');
    try {
      for (const action of ['approve', 'reject']) {
        await page.goto(`http://127.0.0.1:${(other.address() as AddressInfo).port}`);
        await button(action).click();
        await page.getByText('403 cross_site_request').waitFor();
      }
    } finally {
      other.close().closeAllConnections();
    }
    expect(await statusOf(plan)).toBe('awaiting_approval');

    await page.goto(workspace.url + plan.links.self);
    await tabToAndPress(button('Reject'));
    await showsStatus('Revoked');
    expect(await statusOf(plan)).toBe('revoked');
  });
});
