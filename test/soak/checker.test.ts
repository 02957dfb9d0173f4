import { check } from './checker.js';

const transfer = { id: 1, from: 0, to: 1, amount: 5, settled: false, charged: true };
const debit = { transfer: 1, account: 0, amount: -5, charge: 'c' };
const credit = { transfer: 1, account: 1, amount: 5, charge: 'c' };
const charge = { kind: 'charge', key: 'c', transfer: 1 };
const refund = { kind: 'refund', key: 'c' };
const [first, second] = [0, 1].map((step) => ({ kind: 'notice', key: `n${step}`, transfer: 1, step }));
const done = { execution_id: 'e', replayed: false };

const committed = { answers: [done], postings: [debit, credit], messages: [charge, first, first, second] };
const compensated = { answers: [{ code: 'plan_failed' }], postings: [], messages: [charge, refund] };

function faultsOf({ answers, postings, messages, accounts = [] }) {
  const faults = check({ stories: [{ transfer, planId: 'p', answers }], postings, messages, accounts });
  return faults.map((fault) => fault.split(': ')[1]);
}

it('the checker accepts a committed plan, and a compensated one', () => {
  expect([faultsOf(committed), faultsOf(compensated)]).toEqual([[], []]);
});

it.each([
  ['applied twice', { ...committed, postings: [debit, credit, debit, credit] }],
  ['applied in part', { ...committed, postings: [debit] }],
  ['its balance is not the sum of its postings', { ...committed, accounts: [{ id: 0, balance: -5 }] }],
  ['answered with two executions', { ...committed, answers: [done, done] }],
  ['answered as executed, but not applied', { ...compensated, answers: [done] }],
  ['refused for good, but applied', { ...committed, answers: [{ code: 'plan_revoked' }] }],
  ['a committed effect was lost', { ...committed, messages: [charge, first] }],
  ['effects arrived out of order', { ...committed, messages: [charge, second, first] }],
  [
    'an effect did not have one key of its own',
    { ...committed, messages: [charge, first, { ...first, key: 'x' }, second] },
  ],
  ['an effect without a commit', { ...compensated, messages: [first] }],
  [
    'an inline call was made under two keys',
    { ...committed, messages: [charge, { ...charge, key: 'x' }, first, second] },
  ],
  ['committed without the result of its inline call', { ...committed, messages: [first, second] }],
  [
    'an inline call was both committed and compensated',
    { ...committed, messages: [charge, first, second, refund] },
  ],
  ['an inline call was neither committed nor compensated', { ...compensated, messages: [charge] }],
  ['an inline call was neither committed nor compensated', { ...compensated, messages: [refund, charge] }],
])('the checker reports: %s', (fault, evidence) => {
  expect(faultsOf(evidence)).toEqual([fault]);
});
