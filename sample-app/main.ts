import 'reflect-metadata';
import { curlExamples } from './curl-examples.js';
import { PaymentStub } from './payments/payment-stub.js';
import { RiskStub } from './risk/risk-stub.js';
import { startServer } from './server.js';
import { Settings } from './settings.js';
import { WebhookReceiver } from './webhooks/webhook-receiver.js';

const settings = new Settings(process.env);
const server = await startServer(settings);

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => void server.close());

console.log(`The sample app is at ${server.url}
  Database: ${settings.databaseUrl ? 'DATABASE_URL' : 'embedded, in memory'}
  Mail:     ${settings.smtpUrl ? 'SMTP_URL' : `.eml files in ${settings.mailDir}`}
  Objects:  files in ${settings.storageDir}, named by id
  Webhooks: ${settings.webhookUrl ? 'WEBHOOK_URL' : `listed at ${server.app.get(WebhookReceiver).url}`}
  Payments: ${settings.paymentsUrl ? 'PAYMENTS_URL' : `listed at ${server.app.get(PaymentStub).url}`}
  Risk:     ${settings.riskUrl ? 'RISK_URL' : `PUT {"score":80} to ${server.app.get(RiskStub).url}/scores/5 to change one`}

${curlExamples(server.url)}`);
