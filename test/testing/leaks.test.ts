import { laws } from 'nestjs-plannable/testing';
import { Item, post, useItemsApp, type Handler } from './items-app.js';

const PASSWORD = 'planted-in-a-url';
const URL = `https://ada:${PASSWORD}` + '@example.com/in';

const shop = useItemsApp();

function check(handler: Handler) {
  const { app } = shop.given(handler);
  return laws.hiddenValuesStayHidden({ app, request: post(1) });
}

it.each([
  ['a URL with a password', URL],
  ['the password alone', PASSWORD],
])('finds %s, from a shown column, in a warning', async (_name, message) => {
  const checked = check(async ({ db, plan }) => {
    await db.update(Item, 1, { label: URL });
    plan.warn({ code: 'calls', message });
  });
  await expect(checked).rejects.toMatchObject({ detail: expect.stringContaining('from item.label') });
});

it.each([
  ['a plan that hides the credential', [URL]],
  ['a value that is hidden in one row and plain in another', [URL, PASSWORD]],
])('accepts %s', async (_name, labels) => {
  const items = labels.map((label) => ({ stock: 1, label }));
  await expect(check(({ db }) => db.insert(Item, items))).resolves.toBeUndefined();
});
