import { randomBytes } from 'node:crypto';

/** What the environment decides. Every setting has a default that needs no outside service. */
export class Settings {
  readonly port: number;
  /** Without PLAN_SECRET, plans do not outlive the process. */
  readonly planSecret: string;
  /** Without it, the database is embedded and in memory. */
  readonly databaseUrl?: string;
  /** Without it, mail is written to `mailDir` as .eml files. */
  readonly smtpUrl?: string;
  readonly mailDir: string;
  /** Where the contents of stored objects are. */
  readonly storageDir: string;
  /** Without it, webhooks go to the app's own receiver. */
  readonly webhookUrl?: string;
  /** Without it, charges go to the app's own payment stub. */
  readonly paymentsUrl?: string;
  /** Without it, risk scores come from the app's own stub. */
  readonly riskUrl?: string;

  constructor(env: NodeJS.ProcessEnv) {
    this.port = Number(env.PORT || 3000);
    if (!Number.isInteger(this.port) || this.port < 0 || this.port > 65_535) {
      throw new Error(`PORT is "${env.PORT}". Set it to a number up to 65535, or to 0 for any free port.`);
    }
    this.planSecret = env.PLAN_SECRET || randomBytes(32).toString('hex');
    this.databaseUrl = env.DATABASE_URL || undefined;
    this.smtpUrl = env.SMTP_URL || undefined;
    this.mailDir = env.MAIL_DIR || '.data/mail';
    this.storageDir = env.STORAGE_DIR || '.data/objects';
    this.webhookUrl = env.WEBHOOK_URL || undefined;
    this.paymentsUrl = env.PAYMENTS_URL?.replace(/\/$/, '') || undefined;
    this.riskUrl = env.RISK_URL?.replace(/\/$/, '') || undefined;
  }
}
