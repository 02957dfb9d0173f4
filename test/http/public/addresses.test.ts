import { clientAddress } from '../../../lib/http/client-address.js';
import { PLATFORMS } from '../../support/notes-app.js';
import { Account, accountsApp, bearer } from './accounts-app.js';

it.each([
  ['203.0.113.7', '203.0.113.7'],
  ['203.0.113.7:50123', '203.0.113.7'],
  ['::ffff:203.0.113.7', '203.0.113.7'],
  ['::FFFF:cb00:7107', '203.0.113.7'],
  ['64:ff9b::203.0.113.7', '203.0.113.7'],
  ['2001:db8:0:1:aaaa:bbbb:cccc:dddd', '2001:db8:0:1::/64'],
  ['2001:0DB8:0000:0001::1', '2001:db8:0:1::/64'],
  ['[2001:db8::1]:443', '2001:db8:0:0::/64'],
  ['fe80::1%eth0', 'fe80:0:0:0::/64'],
  ['::', '0:0:0:0::/64'],
  ['anything at all', 'unknown'],
  [undefined, 'unknown'],
])('counts %s as %s', (ip, address) => {
  expect(clientAddress(ip)).toBe(address);
});

const email = 'ada@example.com';
const options = { quota: { plans: 2 } };

async function codesOf(app, path: string, addresses: string[]) {
  const codes = [];
  for (const address of addresses) {
    const { body } = await app.stranger.post(`/${path}/plan`).set('X-Forwarded-For', address).send({ email });
    codes.push(body.code ?? body.status);
  }
  return codes;
}

describe.each(PLATFORMS)('on %s', (platform) => {
  describe('behind a trusted proxy', () => {
    const app = accountsApp({
      platform,
      options,
      fastify: { trustProxy: true },
      configure: (nest) => platform === 'express' && nest.set('trust proxy', true),
    });

    it('gives each address, and each IPv6 network, a quota of its own', async () => {
      const addresses = ['2001:db8::1', '2001:db8::2', '2001:db8::3', '2001:db8:0:1::1', '203.0.113.7'];
      expect(await codesOf(app, 'sign-up', addresses)).toEqual([
        'ready',
        'ready',
        'quota_exceeded',
        'ready',
        'ready',
      ]);
    });

    it("keeps an address's quota apart from that of a user with such a name", async () => {
      await codesOf(app, 'sign-up', ['192.0.2.1', '192.0.2.1']);
      await app.stranger
        .post('/orders/plan')
        .set(bearer('192.0.2.1'))
        .set('X-Forwarded-For', '192.0.2.1')
        .expect(200);
    });

    it('locks out the address that guesses, and no other', async () => {
      await app.dataSource.manager.insert(Account, { email });
      const codes = await codesOf(app, 'confirm', [...Array(6).fill('198.51.100.1'), '198.51.100.2']);
      expect(codes).toEqual([...Array(5).fill('blocked'), 'too_many_attempts', 'blocked']);
    });
  });

  describe('with no trusted proxy', () => {
    const app = accountsApp({ platform, options });

    it('gives no new quota for a forwarded address or for credentials', async () => {
      const codes = await codesOf(app, 'sign-up', ['192.0.2.1', '192.0.2.2', '192.0.2.3']);
      expect(codes).toEqual(['ready', 'ready', 'quota_exceeded']);
      await app.stranger.post('/sign-up/plan').set(bearer('ada')).send({ email }).expect(429);
    });
  });
});
