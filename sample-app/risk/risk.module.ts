import { Module } from '@nestjs/common';
import { RiskStub } from './risk-stub.js';
import { RiskController } from './risk.controller.js';
import { RiskService } from './risk.service.js';

@Module({ controllers: [RiskController], providers: [RiskStub, RiskService] })
export class RiskModule {}
