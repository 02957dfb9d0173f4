export { LawViolation } from './check-laws.js';
export { assertAllOperationsVerified } from './coverage.js';
export type { HttpRequest, MethodRequest, OperationRequest } from './operation-client.js';
export { arbitraryFor, type ArbitraryForOptions } from './dto/arbitrary-for.js';
export { startEmbeddedDatabase, type TestDatabase } from './embedded/embedded-database.js';
export type { LawName } from './laws.js';
export { laws, type Example } from './single-law.js';
export { verifyOperation, type Verification, type VerifyOptions } from './verify-operation.js';
