import { namesCredential } from '../../lib/plan/column-names.js';

it.each(
  'password PASSWORD password2 pwHash hashedPassword refreshToken accesstoken APIKey api_key_2 clientSecret otpCode twoFactorCode recoveryCodes activation_key privateKey authorization sessionCookie'.split(
    ' ',
  ),
)('takes %s for a credential', (name) => {
  expect(namesCredential(name)).toBe(true);
});

it.each('name passenger shipping postal_code author sortKey secretary hashtag'.split(' '))(
  'does not take %s for a credential',
  (name) => {
    expect(namesCredential(name)).toBe(false);
  },
);
