import type { Plan } from 'nestjs-plannable';

type Fields = Readonly<Record<string, string | number>>;

const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

/** The first change to a table, whose columns here are all text and numbers. */
function changeTo(
  { changes }: Plan,
  table: string,
): Readonly<Record<'key' | 'before' | 'after', Fields>> | undefined {
  return changes.find((group) => group.table === table)?.rows[0] as ReturnType<typeof changeTo>;
}

function effectOf({ effects }: Plan, type: string): Readonly<{ count: number; first: Fields }> | undefined {
  const group = effects.find((effect) => effect.type === type);
  return group && { count: group.count, first: group.items[0] as Fields };
}

export function removalSummary(plan: Plan): string {
  const notices = effectOf(plan, 'notification_queued');
  return notices
    ? `Removes ${counted(notices.count, 'member')} from ${notices.first.group}`
    : 'Removes nobody';
}

export function grantSummary(plan: Plan): string {
  const { to, role, project } = effectOf(plan, 'invitation_queued')!.first;
  return `Gives ${to} the ${role} role in ${project}`;
}

export function retentionSummary(plan: Plan): string {
  const project = changeTo(plan, 'project');
  if (!project) return 'Leaves the retention as it is';
  const { key, before, after } = project;
  return `Changes the retention of project ${key.id} from ${before.retention_days} to ${counted(Number(after.retention_days), 'day')}`;
}

export function deletionSummary(plan: Plan): string {
  return `Deletes ${effectOf(plan, 'file_removed')!.first.path}`;
}

export function quotaSummary(plan: Plan): string {
  const team = changeTo(plan, 'team');
  if (!team) return 'Leaves the quota as it is';
  const blocked = effectOf(plan, 'uploads_blocked');
  const consequence = blocked ? `, which blocks uploads to ${counted(blocked.count, 'project')}` : '';
  return `Changes each project's quota from ${team.before.project_quota_gb} to ${team.after.project_quota_gb} GB${consequence}`;
}

export function purchaseSummary(plan: Plan): string {
  const { before, after } = changeTo(plan, 'subscription')!;
  const cents = Number(effectOf(plan, 'card_charged')!.first.cents);
  return `Buys ${counted(Number(after.seat_limit) - Number(before.seat_limit), 'seat')} for $${(cents / 100).toFixed(2)}`;
}
