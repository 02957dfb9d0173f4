import fc from 'fast-check';
import { arbitraryFor, assertAllOperationsVerified, verifyOperation } from 'nestjs-plannable/testing';
import { Subscription } from '../../sample-app/billing/subscription.entity.js';
import { MemberFilterDto } from '../../sample-app/groups/member-filter.dto.js';
import { Membership } from '../../sample-app/groups/membership.entity.js';
import { ChangeRetentionDto } from '../../sample-app/projects/change-retention.dto.js';
import { GrantRoleDto } from '../../sample-app/projects/grant-role.dto.js';
import { SignUpDto } from '../../sample-app/sign-up/sign-up.dto.js';
import { StoredObject } from '../../sample-app/storage/stored-object.entity.js';
import { BuySeatsDto } from '../../sample-app/teams/buy-seats.dto.js';
import { ChangeQuotaDto } from '../../sample-app/teams/change-quota.dto.js';
import { useWorkspace } from './workspace.js';

const workspace = useWorkspace();
const headers = { authorization: 'Bearer sample-token-ada' };
const otherCaller = { authorization: 'Bearer sample-token-grace' };
const runs = { numRuns: 15, seed: 7 };

it('grants a role as planned', async () => {
  const overrides = { userId: fc.integer({ min: 1, max: 8 }), expectedRevision: fc.constant(undefined) };
  await verifyOperation({
    app: workspace.app,
    state: fc.integer({ min: 1, max: 3 }),
    arrange: (manager, seatLimit) => manager.update(Subscription, { teamId: 1 }, { seatLimit }),
    request: () =>
      arbitraryFor(GrantRoleDto, { overrides }).map((body) => ({
        method: 'POST',
        path: '/v1/projects/1/memberships',
        body,
        headers,
      })),
    otherCaller,
    ...runs,
  });
});

it('removes members as planned', async () => {
  const filter = arbitraryFor(MemberFilterDto, { validity: 'mixed' });
  await verifyOperation({
    app: workspace.app,
    state: fc.uniqueArray(fc.integer({ min: 1, max: 40 })),
    arrange: (manager, userIds) =>
      manager.save(
        Membership,
        userIds.map((userId) => ({ groupId: 4, userId })),
      ),
    request: () => filter.map((body) => ({ method: 'DELETE', path: '/v1/groups/4/members', body, headers })),
    otherCaller,
    ...runs,
  });
});

it('changes retention as planned', async () => {
  const change = arbitraryFor(ChangeRetentionDto, {
    overrides: { expectedRevision: fc.constantFrom(undefined, 2, 9) },
  });
  await verifyOperation({
    app: workspace.app,
    state: fc.boolean(),
    arrange: (manager, legalHold) => manager.update(StoredObject, { id: 1 }, { legalHold }),
    request: () =>
      change.map((body) => ({ method: 'PATCH', path: '/v1/projects/1/retention', body, headers })),
    otherCaller,
    ...runs,
  });
});

it('uploads an object as planned', async () => {
  const forms = fc.uint8Array().map((bytes) => {
    const form = new FormData();
    form.set('file', new Blob([bytes]), 'photo.jpg');
    return form;
  });
  await verifyOperation({
    app: workspace.app,
    request: () => forms.map((body) => ({ method: 'POST', path: '/v1/projects/1/objects', body, headers })),
    otherCaller,
    ...runs,
  });
});

it('deletes an object as planned', async () => {
  const paths = fc.integer({ min: 1, max: 3 }).map((id) => `/v1/projects/1/objects/${id}`);
  await verifyOperation({
    app: workspace.app,
    state: fc.boolean(),
    arrange: (manager, legalHold) => manager.update(StoredObject, { id: 1 }, { legalHold }),
    request: () => paths.map((path) => ({ method: 'DELETE', path, headers })),
    otherCaller,
    ...runs,
  });
});

it('changes the quota as planned', async () => {
  const change = arbitraryFor(ChangeQuotaDto, { overrides: { projectQuotaGb: fc.nat(600) } });
  await verifyOperation({
    app: workspace.app,
    request: () => change.map((body) => ({ method: 'PATCH', path: '/v1/teams/1/quota', body, headers })),
    otherCaller,
    ...runs,
  });
});

it('signs a stranger up as planned', async () => {
  const applicant = arbitraryFor(SignUpDto, { validity: 'mixed' });
  await verifyOperation({
    app: workspace.app,
    request: () => applicant.map((body) => ({ method: 'POST', path: '/v1/sign-up', body })),
    otherCaller,
    ...runs,
  });
});

it('buys seats as planned', async () => {
  const order = arbitraryFor(BuySeatsDto, { validity: 'mixed' });
  await verifyOperation({
    app: workspace.app,
    state: fc.integer({ min: 1, max: 50 }),
    arrange: (manager, seatLimit) => manager.update(Subscription, { teamId: 1 }, { seatLimit }),
    request: () => order.map((body) => ({ method: 'POST', path: '/v1/teams/1/seats', body, headers })),
    otherCaller,
    ...runs,
  });
});

it('has a paired test for every operation', async () => {
  await assertAllOperationsVerified(workspace.app);
});
