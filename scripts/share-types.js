// Gives the ESM build the CommonJS build's types, or TypeScript would not let an app pass its Planner to a CommonJS
// library. The harness keeps its own, since they must refer to the same build of fast-check as the app does.
import { writeFileSync } from 'node:fs';

writeFileSync('dist/esm/index.d.ts', "export * from '../cjs/index.js';\n");
writeFileSync('dist/esm/client/index.d.ts', "export * from '../../cjs/client/index.js';\n");
