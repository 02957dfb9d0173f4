import { Module } from '@nestjs/common';
import { PaymentStub } from './payment-stub.js';
import { PaymentsService } from './payments.service.js';

@Module({ providers: [PaymentStub, PaymentsService], exports: [PaymentsService] })
export class PaymentsModule {}
