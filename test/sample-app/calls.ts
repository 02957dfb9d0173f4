import { GroupsService } from '../../sample-app/groups/groups.service.js';
import type { Call } from './workspace.js';

export function grantRole(body: object = { userId: 5, role: 'editor' }, project = 1): Call {
  return { method: 'POST', path: `/v1/projects/${project}/memberships`, body };
}

export function removeMembers(body: object = { employment: 'contractor' }, group = 1): Call {
  return {
    method: 'DELETE',
    path: `/v1/groups/${group}/members`,
    body,
    service: (app, actor) => app.get(GroupsService).removeMembers(actor, group, body),
  };
}

export function changeRetention(body: object = { days: 14 }, project = 1): Call {
  return { method: 'PATCH', path: `/v1/projects/${project}/retention`, body };
}

export function changeQuota(body: object = { projectQuotaGb: 50 }, team = 1): Call {
  return { method: 'PATCH', path: `/v1/teams/${team}/quota`, body };
}

export function deleteObject(object = 1, project = 1): Call {
  return { method: 'DELETE', path: `/v1/projects/${project}/objects/${object}`, body: {} };
}

/** Four operations, each with a request that succeeds on the seed data. */
export const OPERATIONS: [string, Call][] = [
  ['granting a role', grantRole()],
  ['removing members', removeMembers()],
  ['changing retention', changeRetention()],
  ['changing the quota', changeQuota()],
];
