import { startScriptedApp, type Lab } from '../../support/scripted-app.js';

const HIDDEN = { $hidden: true };

let lab: Lab;
beforeAll(async () => {
  lab = await startScriptedApp({ plannable: { show: ['t', { entity: 'listed', columns: ['settings'] }] } });
});
afterAll(() => lab.close());

async function shown(table: string, type: string, value: unknown) {
  await lab.reset(`CREATE TABLE ${table} (id serial PRIMARY KEY, settings ${type})`);
  const plan = await lab.preview((dataSource) =>
    dataSource.query(`INSERT INTO ${table} (settings) VALUES ($1)`, [value]),
  );
  return plan.changes[0].rows[0].after.settings;
}

it.each([
  ['jsonb', '{"theme":"dark","apiKey":"planted"}', { theme: 'dark', apiKey: HIDDEN }],
  [
    'json',
    '[{"mail":{"smtp-password":"planted","port":25}}]',
    [{ mail: { 'smtp-password': HIDDEN, port: 25 } }],
  ],
  ['jsonb', '{"tokens":["planted"],"pin":1234}', { tokens: HIDDEN, pin: HIDDEN }],
  ['jsonb', '{"hasPassword":true,"token":null}', { hasPassword: true, token: null }],
  ['jsonb', '{"secret":"planted","n":12345678901234567890}', HIDDEN],
  ['jsonb[]', ['{"secret":"planted"}'], [{ secret: HIDDEN }]],
  ['text', '{"apiKey":"planted"}', HIDDEN],
  ['text', '"api_key"=>"planted"', HIDDEN],
  ['text', '{"theme":"dark"}', '{"theme":"dark"}'],
  ['text', 'Type your "password": twice', 'Type your "password": twice'],
])('a credential inside a shown %s stays hidden: %s', async (type, value, expected) => {
  expect(await shown('t', type, value)).toEqual(expected);
});

it('a document that show lists by name is shown whole', async () => {
  expect(await shown('listed', 'jsonb', '{"apiKey":"k"}')).toEqual({ apiKey: 'k' });
});

it('a handler finds its own write by a document with a credential in it', async () => {
  const document = '{"token":"k"}';
  await lab.reset('CREATE TABLE t (id int PRIMARY KEY, settings text)');
  const plan = await lab.preview(async (dataSource) => {
    await dataSource.query('INSERT INTO t VALUES (1, $1)', [document]);
    await dataSource.query('UPDATE t SET id = 2 WHERE settings = ANY ($1)', [[document]]);
  });
  expect(plan.changes[0].rows[0].key).toEqual({ id: 2 });
});
