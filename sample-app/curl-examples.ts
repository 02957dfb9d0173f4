import { SAMPLE_TOKENS } from './database/seed.js';

/** Shell lines that work on the sample data, in the order given. */
export function curlExamples(url: string): string {
  const auth = `-H 'Authorization: Bearer ${SAMPLE_TOKENS.ada}'`;
  const preview = (verb: string, path: string, body: object): string =>
    `curl -s -X ${verb} ${url}${path}/plan ${auth} -H 'Content-Type: application/json' -d '${JSON.stringify(body)}'`;
  const grant = preview('POST', '/v1/projects/1/memberships', { userId: 5, role: 'editor' });
  const inDecision = '-H "Decision-Id: $DECISION"';
  const removal = preview('DELETE', '/v1/groups/1/members', { employment: 'contractor' });

  return `# Preview granting a role
${grant}

# Preview removing a group's contractors
${removal}

# Preview a shorter retention, then one that a legal hold blocks
${preview('PATCH', '/v1/projects/1/retention', { days: 14 })}
${preview('PATCH', '/v1/projects/2/retention', { days: 14 })}

# Preview a lower quota
${preview('PATCH', '/v1/teams/1/quota', { projectQuotaGb: 50 })}

# Keep a plan's id. Removing more than 10 members needs approval, so executing it is refused
PLAN=$(${removal} | node -p 'JSON.parse(fs.readFileSync(0)).plan_id')
curl -s -X POST ${url}/plans/$PLAN/execute ${auth}

# Iris approves it: at ${url}/plans in a browser, signing in with ${SAMPLE_TOKENS.iris}, or like this
curl -s -X POST ${url}/plans/$PLAN/approve -H 'Authorization: Bearer ${SAMPLE_TOKENS.iris}'

# Execute it, and follow the delivery of its mail
curl -s -X POST ${url}/plans/$PLAN/execute ${auth}
curl -s ${url}/plans/$PLAN/effects ${auth}

# Open a decision, read a project, the free seats and a risk score, and plan a grant that holds only while they do
DECISION=$(curl -s -X POST ${url}/decisions ${auth} | node -p 'JSON.parse(fs.readFileSync(0)).decision_id')
curl -s ${url}/v1/projects/1 ${auth} ${inDecision}
curl -s ${url}/v1/teams/1/seats ${auth} ${inDecision}
curl -s ${url}/v1/users/5/risk ${auth} ${inDecision}
${grant} ${inDecision}`;
}
