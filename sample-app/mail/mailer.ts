import { Injectable } from '@nestjs/common';
import { PlanContext } from 'nestjs-plannable';
import { createHash, randomUUID } from 'node:crypto';
import { createTransport } from 'nodemailer';
import { Settings } from '../settings.js';
import { writeToMailFolder } from './mail-folder.js';

@Injectable()
export class Mailer {
  constructor(
    private readonly settings: Settings,
    private readonly plan: PlanContext,
  ) {}

  async send(to: string, subject: string, paragraphs: string[]): Promise<void> {
    // A retried delivery has the same Message-ID, which lets a mailbox drop the copy.
    const id = createHash('sha256')
      .update(this.plan.idempotencyKey ?? randomUUID())
      .digest('hex')
      .slice(0, 32);
    const mail = {
      messageId: `<${id}@workspace.example.com>`,
      from: 'Workspace <no-reply@workspace.example.com>',
      to,
      subject,
      text: paragraphs.join('\n\n'),
    };

    const { smtpUrl, mailDir } = this.settings;
    if (smtpUrl) {
      await createTransport(smtpUrl).sendMail(mail);
    } else {
      const { message } = await createTransport({ streamTransport: true, newline: 'unix' }).sendMail(mail);
      await writeToMailFolder(mailDir, message);
    }
  }
}
