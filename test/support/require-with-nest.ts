import { createRequire } from 'node:module';
import { jest } from '@jest/globals';

for (const name of [
  '@nestjs/common',
  '@nestjs/core',
  '@nestjs/core/errors/exceptions/unknown-dependencies.exception',
  '@nestjs/core/injector/injector',
]) {
  const loaded = await import(name);
  jest.doMock(name, () => loaded);
}

/** Loads a CommonJS package that requires Nest. Node can do that by itself, and jest cannot before Node 24. */
export const requireWithNest = createRequire(import.meta.url);
