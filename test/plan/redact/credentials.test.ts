import { namesCredential } from '../../../lib/plan/column-names.js';
import { Redactor } from '../../../lib/plan/redact/redactor.js';
import type { Row, TableView } from '../../../lib/plan/table.js';
import { toValue } from '../../../lib/plan/redact/values.js';
import { column, table } from '../captures.js';

const HIDDEN = { $hidden: true };
const UUID = '3f2b8c1e-9d4a-4c6b-8e7f-0a1b2c3d4e5f';
const COMMIT = '9fceb02d0ae598e95dc970b74767f19372d61af8';

/** Keys are put together here, so that no secret scanner takes this file for a leak. */
const random = (length: number) => 'a1B2c3D4e5'.repeat(length).slice(0, length);
const key = (prefix: string, length: number) => prefix + random(length);
const url = (scheme: string, user: string, rest = 'example.com/a') => `${scheme}://${user}@${rest}`;
const jwt = (claims: object) =>
  [{ alg: 'HS256' }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.') + key('.', 43);
const STRIPE = key('sk_' + 'live_', 24);
const BCRYPT = key('$2b$' + '10$', 53);

const text = (cell: string) => toValue(column('c'), cell);
const json = (value: unknown) => toValue(column('c', { kind: 'json' }), JSON.stringify(value));

const CREDENTIALS = Object.entries({
  'a password in a URL': url('https', 'ada:hunter'),
  'a password with no user': url('redis', ':hunter'),
  'a password after an e-mail address': url('smtp', 'ada@example.com:hunter'),
  'a password with a slash': url('postgres', 'ada:hun/ter#2'),
  'a password of digits': url('amqp', 'ada:1234'),
  'a long password': url('postgres', `ada:${random(2000)}`),
  'a token as the user': url('https', COMMIT),
  'a URL in prose': `Use ${url('mongodb+srv', 'ada:hunter')} for now.`,
  'a URL in a URL': `https://example.com/?next=${encodeURIComponent(url('https', 'ada:hunter'))}`,
  'a libpq string': 'host=db user=ada password=hunter dbname=shop',
  'a libpq string with quotes': "host=db password = 'two words'",
  'an ODBC string': 'Server=db;Uid=ada;Pwd={hun;ter2};',
  'an Azure string': `AccountName=shop;AccountKey=${random(86)}==`,
  'a Go MySQL string': 'ada:hunter' + '@tcp(db:3306)/shop',
  'an Oracle string': 'jdbc:oracle:thin:ada/hunter' + '@db:1521/shop',
  'an environment file': 'PORT=80\nDB_PASS=hunter',
  'a token parameter': 'https://example.com/?a=1&access_token=abc',
  'a bracketed parameter': 'https://example.com/?user[password]=abc',
  'a token in a fragment': 'https://example.com/#id_token=abc',
  'a random key parameter': key('https://example.com/?key=', 32),
  'a signed URL': `https://example.com/a.pdf?X-Amz-Signature=${COMMIT}`,
  'a Slack webhook': key('https://hooks.slack' + '.com/services/T01/B01/', 24),
  'a Discord webhook': key('https://discord' + '.com/api/webhooks/123456/', 68),
  'a Teams webhook': `https://shop.webhook.office${'.com'}/webhookb2/${UUID}`,
  'a Telegram bot': key('https://api.telegram.org/bot123456789' + ':AA', 33),
  'a Stripe key': STRIPE,
  'a restricted Stripe key': key('rk_' + 'test_', 24),
  'a Stripe signing secret': key('whsec' + '_', 32),
  'a GitHub token': key('ghp' + '_', 36),
  'a fine-grained GitHub token': key('github' + '_pat_', 82),
  'a GitLab token': key('glpat' + '-', 20),
  'a Slack token': key('xoxb' + '-1234-5678-', 24),
  'an AWS key': key('AK' + 'IA', 16).toUpperCase(),
  'a Google key': key('AI' + 'za', 35),
  'a Google access token': key('ya29' + '.', 60),
  'a SendGrid key': key('SG' + '.', 22) + key('.', 43),
  'an OpenAI key': key('sk' + '-', 48),
  'an OpenAI project key': key('sk-' + 'proj-', 80),
  'an Anthropic key': key('sk-' + 'ant-api03-', 90),
  'an npm token': key('npm' + '_', 36),
  'a key on a line of its own': `The key:\n${STRIPE}`,
  'a Bearer value': 'Bearer abc123',
  'a Bearer value made of words': 'Bearer my-own-token',
  'a Bearer value in prose': key('Send it with bearer ', 20),
  'a Basic value': `Basic ${btoa('ada:hunter')}`,
  'a JWT': jwt({ sub: 1 }),
  'a private key': key('-----BEGIN RSA PRIVATE' + ' KEY-----\n', 64),
  'a bcrypt hash': BCRYPT,
  'an Argon2 hash': key('$argon2id' + '$v=19$m=65536,t=3,p=4$', 40),
  'a crypt hash': key('$6' + '$saltsalt$', 86),
  'a Django hash': key('pbkdf2_sha256' + '$600000$salt$', 44),
  'a header line': 'Accept: */*\r\nX-Api-Key: hunter',
  'an Authorization line': 'Authorization: Token hunter',
  'a Cookie line': 'Cookie: sid=abc; theme=dark',
  'a header in a command': `curl -H 'X-Auth-Token: hunter' https://example.com`,
  'a line of YAML': 'user: ada\npassword: hunter2',
  'JSON in prose': 'Sent {"password":"hunter"} twice',
});

const ORDINARY = Object.entries({
  'a URL': 'https://example.com:8443/a/b?page=2&sort=name#top',
  'a URL with a user': url('ssh', 'git'),
  'an address after a port': 'https://example.com:8443/users/ada@example.com',
  'an address in a query': 'https://example.com:8443?to=ada@example.com',
  'an address after an IPv6 host': 'http://[::1]:80/@ada',
  'a mailto link': 'mailto:ada@example.com',
  'a connection string with no password': 'host=db user=ada sslmode=require',
  'plain parameters': 'https://example.com/?key=theme&code=NO&author=ada&pass=1',
  'a paging token': key('https://example.com/?pageToken=', 32),
  'a commit parameter': `https://example.com/?hash=${COMMIT}`,
  'a UUID parameter': `https://example.com/?key=${UUID}`,
  'an empty parameter': 'https://example.com/?token=&a=1',
  'a template': 'https://example.com/reset?token={{token}}',
  'a variable for a password': url('postgres', 'ada:${DB_PASSWORD}'),
  'a masked password': url('postgres', 'ada:****'),
  'a Slack link': 'https://shop.slack.com/archives/C01/p1700000000000000',
  'a path about passwords': 'https://example.com/password/reset',
  'an e-mail address': 'token@example.com',
  'a UUID': UUID,
  'a commit': COMMIT,
  'an image digest': `shop@sha256:${COMMIT}`,
  'an image URL': `docker://alpine:3.20@sha256:${COMMIT}`,
  'a slug': 'sk-learn-tips-for-the-year-2027-and-after',
  'a slug that starts like a key': 'sk-admin-guide-for-new-users-of-the-shop',
  'a name that holds a prefix': 'task_live_migration2027runner',
  'an npm variable': 'npm_config_registry',
  'a publishable key': key('pk_' + 'live_', 24),
  'a Stripe id': key('cus_', 14),
  'a public key': key('-----BEGIN PUBLIC KEY-----\n', 64),
  'a plan': 'Basic plan',
  'a longer plan': 'Basic subscription',
  'a bond': 'Bearer bonds',
  'prose about bearers': 'Pay the bearer immediately, with a Bearer token.',
  'prose about passwords': 'Forgot your password? Reset the password: click below.',
  'a rule': 'Password: 8 characters or more',
  'a form error': 'password: required',
  'a form error in Spanish': 'password: contraseña',
  'a link after a colon': 'Reset your password: https://example.com/reset',
  'a state': 'Authorization: pending',
  'a recipe': 'Salt: 1/2tsp\nCookie: chocolate',
  'a header line': 'Content-Type: application/json',
  'a limit': 'max_tokens=4096',
  'a flag': 'require_password=true',
  prices: '$1$2$3 or $5',
});

describe('a credential is hidden by its shape', () => {
  it.each(CREDENTIALS)('%s', (_name, value) => {
    expect(text(value)).toEqual(HIDDEN);
    expect(json({ a: [value], b: 'kept' })).toEqual({ a: [HIDDEN], b: 'kept' });
    expect(text(JSON.stringify({ a: value }))).toEqual(HIDDEN);
    expect(toValue(column('c', { named: true }), value)).toBe(value);
  });
});

describe('an ordinary value stays shown', () => {
  it.each(ORDINARY)('%s', (_name, value) => {
    expect(text(value)).toBe(value);
    expect(json({ a: [value] })).toEqual({ a: [value] });
    expect(text(JSON.stringify({ a: value }))).toBe(JSON.stringify({ a: value }));
  });
});

describe('a value is hidden by the name beside it', () => {
  it.each([
    ['a header', { name: 'Authorization', value: 'x' }, { name: 'Authorization', value: HIDDEN }],
    ['a tag', { Key: 'DB_PASSWORD', Value: 1234 }, { Key: 'DB_PASSWORD', Value: HIDDEN }],
    ['a list of values', { header: 'X-Api-Key', values: ['x'] }, { header: 'X-Api-Key', values: HIDDEN }],
    ['an audit entry', { field: 'password', oldValue: 'x' }, { field: 'password', oldValue: HIDDEN }],
    ['a cookie', { name: 'Cookie', value: 'sid=x' }, { name: 'Cookie', value: HIDDEN }],
    ['a list of pairs', [['X-Api-Key', 'hunter']], [['X-Api-Key', HIDDEN]]],
    ['a lone pair', ['password', 'hunter2'], ['password', HIDDEN]],
    ['a flat list', ['Accept', '*/*', 'X-Api-Key', 'abc123'], ['Accept', '*/*', 'X-Api-Key', HIDDEN]],
    ['a credential as a key', { a: { [STRIPE]: 1 }, b: 2 }, { a: HIDDEN, b: 2 }],
    ['a document in a string', { a: '{"name":"password","value":"x"}' }, { a: HIDDEN }],
  ])('%s', (_name, value, expected) => {
    expect(json(value)).toEqual(expected);
    expect(text(JSON.stringify(value))).toEqual(HIDDEN);
  });

  it.each([
    ['a header', { name: 'Accept', value: 'text/html' }],
    ['a setting', { key: 'theme', value: 'dark' }],
    ['a setting about passwords', { name: 'password_min_length', value: 12 }],
    ['a flag', { name: 'require_password', value: true }],
    ['an empty field', { name: 'password', value: '' }],
    ['a commit', { name: 'commit_hash', value: COMMIT }],
    ['a product', { name: 'Sea salt', value: '2.50' }],
    ['a list of fields', ['password', 'firstName']],
    ['a list of headers', ['Authorization', 'Content-Type']],
    ['a list of spices', [['salt', 'pepper']]],
  ])('but not in %s', (_name, value) => {
    expect(json(value)).toEqual(value);
    expect(text(JSON.stringify(value))).toBe(JSON.stringify(value));
  });

  it.each([
    ['an array', { array: true }, `{a,${STRIPE}}`, ['a', HIDDEN]],
    ['an array of pairs', { array: true }, '{{X-Api-Key,x}}', [['X-Api-Key', HIDDEN]]],
    ['an array with bounds', { array: true }, '[0:0][0:1]={{X-Api-Key,x}}', HIDDEN],
    ['an hstore', {}, '"name"=>"Authorization", "value"=>"x"', HIDDEN],
    ['a JSON string', { kind: 'json' }, `"${STRIPE}"`, HIDDEN],
    ['JSON with escapes', { kind: 'json' }, '{"pass\\u0077ord":"x"}', { password: HIDDEN }],
    ['JSON that stays text', { kind: 'json' }, '{"name":"password","value":"x","n":1e400}', HIDDEN],
  ] as const)('in %s', (_name, traits, cell, expected) => {
    expect(toValue(column('c', traits), cell)).toEqual(expected);
  });
});

describe('a row', () => {
  const ID = '2000000001';
  const redactor = new Redactor({ [ID]: 't#1', [UUID]: 't#1.code', [BCRYPT]: 't#1.digest' }, () => 'digest');
  const shown = (view: TableView, before: Row | null, after: Row) =>
    redactor.row(
      { table: view, action: before ? 'update' : 'insert', columns: [1], cause: { type: 'direct' } } as never,
      { before, after },
    );
  const settings = table('t', ['name', 'value']);

  it.each([
    ['smtp_password', 'hunter', HIDDEN],
    ['mail.smtp.pass', 'hunter', HIDDEN],
    ['Stripe API key', 'hunter', HIDDEN],
    ['DB_PASSWORD_PROD', 'hunter', HIDDEN],
    ['token_for_billing', random(20), HIDDEN],
    ['door_pin', '1234', HIDDEN],
    ['smtp_password', null, null],
    ['theme', 'dark', 'dark'],
    ['token_ttl', '3600', '3600'],
    ['password_reset_url', 'https://example.com/v2/reset', 'https://example.com/v2/reset'],
  ])('of settings gives %s = %s as %j', (name, value, expected) => {
    expect(shown(settings, null, [name, value]).after).toEqual({ name, value: expected });
  });

  it('of settings shows a value column that is listed by name', () => {
    const listed = table('t', ['name', column('value', { named: true })]);
    expect(shown(listed, null, ['smtp_password', 'x']).after!.value).toBe('x');
  });

  it('hides a column that is generated from a credential', () => {
    const view = table('t', ['a', column('b', { inputs: [0] })]);
    expect(shown(view, null, [STRIPE, STRIPE.slice(8)]).after).toEqual({ a: HIDDEN, b: HIDDEN });
  });

  it('is named by its table alone when its key is a credential', () => {
    expect(redactor.resource(settings, [STRIPE, ''])).toBe('t');
    expect(redactor.resource(settings, ['smtp_password', 'x'])).toBe('t/smtp_password');
  });

  it.each([
    ['a new hash', BCRYPT, { $unknown: 't#1.digest' }],
    ['a new token in a link', `/reset?token=${UUID}`, { $unknown: '/reset?token={t#1.code}' }],
    ['a token signed over a new id', jwt({ sub: ID }), { $unknown: '{token}' }],
    ['a token signed over something else', jwt({ sub: 1 }), HIDDEN],
    ['a password beside a new id', url('https', 'ada:hunter', `example.com/${ID}`), HIDDEN],
    ['a pair beside a new id', `{"id":${ID},"name":"password","value":"x"}`, HIDDEN],
  ])('keeps unknown what is unknown, and no more: %s', (_name, value, expected) => {
    expect(shown(settings, null, ['a', value]).after!.value).toEqual(expected);
  });
});

describe('hostile input takes linear time', () => {
  const seconds = (work: () => unknown) => {
    const start = process.cpuUsage();
    work();
    return process.cpuUsage(start).user / 1e6;
  };

  it.each(
    String.raw`a a_ a= a: a- 0 [ " \" %3A :// ://a: ://a:a/ eyJ eyJa. $2b$ $pbkdf2 $6$ sk- sk-proj- SG. token= token={ pin: key= "a"=>" -----BEGIN`
      .split(' ')
      .concat(' ', 'Bearer ', 'Basic ', 'Basic aaaa ', 'password: a ', 'hooks.slack.com/services/'),
  )('a megabyte of %j', (part) => {
    const value = part.repeat(1e6 / part.length);
    expect(seconds(() => [text(value), text(`://${value}`), json({ name: value, value })])).toBeLessThan(5);
  });

  it.each([
    ['a long name', () => namesCredential('a_'.repeat(49_000))],
    ['a long key', () => json({ ['a_'.repeat(49_000)]: 1, token: 1 })],
    ['a long number', () => toValue(column('c', { kind: 'json' }), `1${'0'.repeat(98_000)}1`)],
    ['deep text', () => text('['.repeat(100_000) + ']'.repeat(100_000))],
    [
      'many names and values',
      () =>
        json(Object.fromEntries([...Array(20_000).keys()].map((n) => [n + ['_name', '_value'][n % 2], 'a']))),
    ],
  ])('%s', (_name, work) => {
    expect(seconds(work)).toBeLessThan(1);
  });
});
