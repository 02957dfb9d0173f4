import { Module } from '@nestjs/common';
import { WebhookReceiver } from './webhook-receiver.js';
import { WebhooksService } from './webhooks.service.js';

@Module({ providers: [WebhookReceiver, WebhooksService], exports: [WebhooksService] })
export class WebhooksModule {}
