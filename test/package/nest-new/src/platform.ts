import type { NestApplicationOptions, Type } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { AppModule, ObserveInstrument } from './app.module.js';

export const imports: Type[] = [AppModule];
export const options: NestApplicationOptions = { instrument: ObserveInstrument };
export const createAdapter = () => new ExpressAdapter();
