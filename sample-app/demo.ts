import 'reflect-metadata';
import { type Execution, type Plan, type Problem, renderPlan } from 'nestjs-plannable';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { ApiClient } from './api-client.js';
import { SAMPLE_TOKENS } from './database/seed.js';
import { readMailFolder } from './mail/mail-folder.js';
import { startServer } from './server.js';
import { Settings } from './settings.js';

function step(title: string): void {
  console.log(`\n=== ${title}\n`);
}

async function demonstrate(url: string, mailDir: string): Promise<void> {
  const agent = new ApiClient(url, SAMPLE_TOKENS.ada);
  const colleague = new ApiClient(url, SAMPLE_TOKENS.grace);
  const preview = (): Promise<Plan> =>
    agent.expect(200, 'DELETE', '/v1/groups/1/members/plan', { employment: 'contractor' });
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

  step('2. A colleague puts one of those contractors on call, and then the agent executes');
  await colleague.expect(201, 'POST', '/v1/groups/1/on-call', { userId: 30, rota: 'payments' });
  const refusal = await agent.expect<Problem>(409, 'POST', `/plans/${first.plan_id}/execute`);
  console.log(`${refusal.status} ${refusal.code}: ${refusal.detail}`);
  for (const conflict of refusal.conflicts ?? []) console.log(`    ${conflict.message}`);
  console.log(refusal.repair);
  await showState();

  step('3. The agent plans again');
  const second = await preview();
  console.log(renderPlan(second, { items: 1 }));

  const execute = async (): Promise<void> => {
    const execution = await agent.expect<Execution>(200, 'POST', `/plans/${second.plan_id}/execute`);
    console.log(`${execution.execution_id}, replayed: ${execution.replayed}`);
    console.log(`The handler answered ${execution.result.status} ${JSON.stringify(execution.result.body)}`);
    await agent.waitForDelivery(execution.plan_id);
    await showState();
  };

  step('4. It executes the new plan: POST /plans/:id/execute');
  await execute();

  step('5. It repeats the call, as after a lost answer, and nothing happens twice');
  await execute();

  step('6. The mail folder holds one set of mails');
  const mails = await readMailFolder(mailDir);
  for (const { to, subject } of mails.slice(0, 3)) console.log(`${to}: ${subject}`);
  console.log(`... ${mails.length} in all`);
}

// The environment is left out, so that the demo is repeatable and reaches no real database or mailbox.
const mailDir = await mkdtemp(path.join(tmpdir(), 'plannable-demo-'));
const server = await startServer(new Settings({ PORT: '0', MAIL_DIR: mailDir }));
try {
  await demonstrate(server.url, mailDir);
} finally {
  await server.close();
  await rm(mailDir, { recursive: true });
}
