// An app replaces this file to run on another platform.
import type { NestApplicationOptions, Type } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';

export const imports: Type[] = [];
export const options: NestApplicationOptions = {};
export const createAdapter = () => new ExpressAdapter();
