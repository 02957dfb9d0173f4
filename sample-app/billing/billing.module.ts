import { Module } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { PaymentsModule } from '../payments/payments.module.js';
import { BillingService } from './billing.service.js';
import { Subscription } from './subscription.entity.js';

@Module({
  imports: [TypeOrmModule.forFeature([Subscription]), PaymentsModule],
  providers: [BillingService],
  exports: [BillingService],
})
export class BillingModule {}
