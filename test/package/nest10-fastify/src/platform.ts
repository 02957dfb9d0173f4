import type { NestApplicationOptions, Type } from '@nestjs/common';
import { FastifyAdapter } from '@nestjs/platform-fastify';

export const imports: Type[] = [];
export const options: NestApplicationOptions = {};
export const createAdapter = () => new FastifyAdapter();
