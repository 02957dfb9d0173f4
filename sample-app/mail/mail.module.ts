import { Module } from '@nestjs/common';
import { MailService } from './mail.service.js';
import { Mailer } from './mailer.js';

@Module({ providers: [Mailer, MailService], exports: [MailService] })
export class MailModule {}
