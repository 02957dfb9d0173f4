import type { Config } from 'jest';

const config: Config = {
  testEnvironment: 'node',
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.c?ts$': ['ts-jest', { useESM: true, tsconfig: '<rootDir>/test/tsconfig.json' }] },
  moduleNameMapper: {
    '^nestjs-plannable(/\\w+)?$': '<rootDir>/lib$1/index.ts',
    // Fastify's middleware layer require()s an ESM-only release, which jest cannot load.
    '^path-to-regexp$': '<rootDir>/node_modules/path-to-regexp',
    '^(\\.{1,2}/.*)\\.js$': '$1',
    '^(\\..*/optional-packages)\\.cjs$': '$1.cts',
  },
  setupFiles: ['reflect-metadata'],
  globalSetup: '<rootDir>/test/support/pglite-template.js',
  testTimeout: 60_000,
  // An embedded database takes several hundred megabytes, and jest keeps every test file's modules.
  workerIdleMemoryLimit: '1GB',
};

export default config;
