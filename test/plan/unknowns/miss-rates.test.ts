import { nanoid } from 'nanoid';
import { randomBytes } from 'node:crypto';
import { compare } from '../../../lib/plan/compare/compare.js';
import { atOnce } from '../../../lib/plan/pacing.js';
import { findStandIns } from '../../../lib/plan/unknowns/find-stand-ins.js';
import { Provenance } from '../../../lib/plan/unknowns/provenance.js';
import { capture, insert, table } from '../captures.js';
import { KEYS } from './generators.js';

/** With TRIALS set, the rates are printed too. */
const TRIALS = Number(process.env.TRIALS ?? 400);

const doc = table('doc', ['id', 'token', 'text', 'sku']);

const PLACES = {
  key: (value: string) => [value, null, null, null],
  token: (value: string) => ['1', value, null, null],
  url: (value: string) => [
    '1',
    null,
    `Open https://example.com/d/${encodeURIComponent(value)}.png now`,
    null,
  ],
};

function planOf(row) {
  const provenance = new Provenance();
  provenance.note('sent', () => [row]);
  const planned = capture([insert(doc, row)]);
  const origins = { provenance, provisional: new Set<string>(), constants: new Set<string>() };
  return { ...planned, ...atOnce(findStandIns(planned, origins)) };
}

const EVERYWHERE = Object.keys(PLACES);
const { snowflake, ...long } = KEYS;
const KINDS: [name: string, make: () => string, places: string[]][] = [
  ...Object.entries(long).map(([name, make]) => [name, make, EVERYWHERE] as (typeof KINDS)[0]),
  ['snowflake', snowflake, ['key', 'token']],
  ['base64 of 24 bytes', () => randomBytes(24).toString('base64'), EVERYWHERE],
  ['hex of 12 bytes', () => randomBytes(12).toString('hex'), EVERYWHERE],
  ['nanoid(16)', () => nanoid(16), EVERYWHERE],
  ['hex of 8 bytes', () => randomBytes(8).toString('hex'), EVERYWHERE],
  ['nanoid(12)', () => nanoid(12), ['key', 'token']],
  ['nanoid(10)', () => nanoid(10), ['key', 'token']],
  ['nanoid(8)', () => nanoid(8), ['key', 'token']],
  ['Math.random() in base 36', () => Math.random().toString(36).slice(2), ['key', 'token']],
];

it.each(KINDS)(
  'a plan with a fresh value fails less than one time in a hundred: %s',
  (name, make, places) => {
    const values = Array.from({ length: TRIALS + 1 }, make);
    const misses = places.map((place) => {
      const rows = values.map(PLACES[place]);
      const fails = (at: number) =>
        atOnce(compare(planOf(rows[at]), capture([insert(doc, rows[at + 1])]))).length > 0;
      const missed = values.slice(0, -1).filter((_value, at) => fails(at));
      if (process.env.TRIALS) process.stdout.write(`${name}, ${place}: ${missed.length} of ${TRIALS}\n`);
      return missed.length;
    });
    expect(Math.max(...misses)).toBeLessThan(Math.max(8, TRIALS / 100));
  },
  600_000,
);

const ORDINARY = `TSH-BLK-XL-00042 INV-2027-000001 INV20270104A0001 user_5_role_3 iphone-15-pro-max-256gb WH-A12-B3-C45
  MBP14-M3-16GB-512 2027-W01 2027-Q1-EMEA ORD-7-20270104 1920x1080_h264_v2 ACME0042 PENDING_PAYMENT awaiting_approval
  14155550100 +4915112345678 1234567890123.45 B2B-DE-2027-17 IMG_20270104_1833 en-US_de-CH 2027-01-04T18
  geschwindigkeitsbegrenzung Quarterly-Report-2027-Final Order_Export_20270104 uploads/2027/01/04/Avatar
  10-tips-for-a-faster-postgres-in-2027 Hello+World+Again InvoiceForCustomer 6ba7b810-9dad-51d1-80b4-00c04fd430c8`;

it.each(ORDINARY.split(/\s+/))('text that a handler builds stays exact, even as a key: %s', (text) => {
  expect(planOf([text, text, `See ${text} now`, null]).standIns).toEqual({});
});

it.each(['TSHBLKXL042', 'FY2027Q1W03', 'X7K9Q2ZP44B8M3N6V1C5'])(
  'a SKU stays exact, however it looks: %s',
  (sku) => {
    expect(planOf(['1', null, null, sku]).standIns).toEqual({});
  },
);
