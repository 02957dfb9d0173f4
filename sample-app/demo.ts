import 'reflect-metadata';
import { type Execution, type Plan, type Problem, renderPlan } from 'nestjs-plannable';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { ApiClient } from './api-client.js';
import { SAMPLE_TOKENS } from './database/seed.js';
import { readMailFolder } from './mail/mail-folder.js';
import type { Project } from './projects/project.entity.js';
import { type Risk, RiskStub } from './risk/risk-stub.js';
import { startServer } from './server.js';
import { Settings } from './settings.js';
import type { Seats } from './teams/teams.service.js';

function step(title: string): void {
  console.log(`\n=== ${title}\n`);
}

function showRefusal({ status, code, detail, conflicts = [], repair }: Problem): void {
  console.log(`${status} ${code}: ${detail}`);
  for (const conflict of conflicts) console.log(`    ${conflict.message}`);
  console.log(repair);
}

async function demonstrate(url: string, mailDir: string): Promise<void> {
  const agent = new ApiClient(url, SAMPLE_TOKENS.ada);
  const colleague = new ApiClient(url, SAMPLE_TOKENS.grace);
  const approver = new ApiClient(url, SAMPLE_TOKENS.iris);
  const preview = (): Promise<Plan> =>
    agent.expect(200, 'DELETE', '/v1/groups/1/members/plan', { employment: 'contractor' });
  const approve = async ({ links }: Plan): Promise<void> => {
    const { status, approval } = await approver.expect<Plan>(200, 'POST', `${links!.self}/approve`);
    console.log(`\nIris reviews ${links!.self}: ${approval.reasons.join(' ')}`);
    console.log(`She approves, and the plan is ${status}.`);
  };
  const showState = async (): Promise<void> => {
    const members = await agent.expect<unknown[]>(200, 'GET', '/v1/groups/1/members');
    const mails = await readMailFolder(mailDir);
    const people = new Set(mails.map((mail) => mail.to));
    console.log(
      `\nThe group has ${members.length} members. ${mails.length} mails sent, to ${people.size} people.`,
    );
  };

  step('1. An agent previews: DELETE /v1/groups/1/members/plan {"employment":"contractor"}');
  const first = await preview();
  console.log(renderPlan(first, { items: 4 }));
  await showState();

  step('2. More than 10 members would go, so the agent is held until a person approves');
  showRefusal(await agent.expect(403, 'POST', `/plans/${first.plan_id}/execute`));
  await approve(first);

  step('3. A colleague puts one of those contractors on call, and then the agent executes');
  await colleague.expect(201, 'POST', '/v1/groups/1/on-call', { userId: 30, rota: 'payments' });
  showRefusal(await agent.expect(409, 'POST', `/plans/${first.plan_id}/execute`));
  await showState();

  step('4. The agent plans again, and the new plan needs an approval of its own');
  const second = await preview();
  console.log(renderPlan(second, { items: 1 }));
  await approve(second);

  const execute = async (): Promise<void> => {
    const execution = await agent.expect<Execution>(200, 'POST', `/plans/${second.plan_id}/execute`);
    console.log(`${execution.execution_id}, replayed: ${execution.replayed}`);
    console.log(`The handler answered ${execution.result.status} ${JSON.stringify(execution.result.body)}`);
    await agent.waitForDelivery(execution.plan_id);
    await showState();
  };

  step('5. It executes the new plan: POST /plans/:id/execute');
  await execute();

  step('6. It repeats the call, as after a lost answer, and nothing happens twice');
  await execute();

  step('7. The mail folder holds one set of mails');
  const mails = await readMailFolder(mailDir);
  for (const { to, subject } of mails.slice(0, 3)) console.log(`${to}: ${subject}`);
  console.log(`... ${mails.length} in all`);
}

async function demonstrateDecision(url: string, riskUrl: string): Promise<void> {
  const agent = new ApiClient(url, SAMPLE_TOKENS.ada);
  const readAndPlan = async (): Promise<Plan> => {
    const deciding = await agent.decide();
    const { name } = await deciding.expect<Project>(200, 'GET', '/v1/projects/1');
    const { free } = await deciding.expect<Seats>(200, 'GET', '/v1/teams/1/seats');
    const { score } = await deciding.expect<Risk>(200, 'GET', '/v1/users/5/risk');
    console.log(`The project is ${name}, ${free} seats are free, and Nina's risk score is ${score}.`);
    return deciding.expect(200, 'POST', '/v1/projects/1/memberships/plan', { userId: 5, role: 'editor' });
  };

  step('8. In a decision, the agent reads three things and plans a grant. Then the risk score changes');
  const first = await readAndPlan();
  await fetch(`${riskUrl}/scores/5`, { method: 'PUT', body: JSON.stringify({ score: 20 }) });
  showRefusal(await agent.expect(409, 'POST', `/plans/${first.plan_id}/execute`));

  step('9. It reads again in a new decision, and this time nothing moves');
  const second = await readAndPlan();
  const { plan_id, result } = await agent.expect<Execution>(200, 'POST', `/plans/${second.plan_id}/execute`);
  console.log(`The handler answered ${result.status} ${JSON.stringify(result.body)}`);
  await agent.waitForDelivery(plan_id);
}

// The environment is left out, so that the demo is repeatable and reaches no real database or mailbox.
const mailDir = await mkdtemp(path.join(tmpdir(), 'plannable-demo-'));
const server = await startServer(new Settings({ PORT: '0', MAIL_DIR: mailDir }));
try {
  await demonstrate(server.url, mailDir);
  await demonstrateDecision(server.url, server.app.get(RiskStub).url);
} finally {
  await server.close();
  await rm(mailDir, { recursive: true });
}
