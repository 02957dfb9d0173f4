import { createRequire } from 'node:module';
import { jest } from '@jest/globals';
import * as common from '@nestjs/common';
import * as core from '@nestjs/core';

/** Loads a CommonJS package that requires Nest. Node can do that by itself, and jest cannot before Node 24. */
export function requireWithNest(name: string) {
  jest.doMock('@nestjs/common', () => common);
  jest.doMock('@nestjs/core', () => core);
  return createRequire(import.meta.url)(name);
}
