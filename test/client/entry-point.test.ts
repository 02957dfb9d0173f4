import { readFileSync } from 'node:fs';
import path from 'node:path';
import * as client from 'nestjs-plannable/client';

it('exports exactly its public API', () => {
  expect(Object.keys(client).toSorted()).toEqual(['ClientError', 'PlanClient', 'PlanError', 'renderPlan']);
});

it('loads only lib/client and lib/plan, and nothing that a browser lacks', () => {
  const files = new Set(['lib/client/index.ts']);
  for (const file of files) {
    expect(file).toMatch(/^lib\/(client|plan)\//);
    const source = readFileSync(file, 'utf8');
    expect(source).not.toMatch(/\b(Buffer|process|require|import)[.(]/);
    for (const [, name] of source.matchAll(/(?:from|import) '([^']+)';/g)) {
      expect(name).toMatch(/^\./);
      files.add(path.posix.join(path.posix.dirname(file), name.replace(/js$/, 'ts')));
    }
  }
  expect(files).toContain('lib/plan/problem.ts');
});
