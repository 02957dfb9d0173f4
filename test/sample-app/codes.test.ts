import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';

const read = (file: string) => readFileSync(file, 'utf8');
const captured = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map((match) => match[1]!);

const WAYS_TO_GIVE_A_CODE = [
  /\b(?:Blocker|refusal|problem)\(\s*'([a-z_]+)'/g,
  /\bcode(?::| =) (?:[^\n,;]* \?\? )?'([a-z_]+)'/g,
];

const library = readdirSync('lib', { recursive: true, encoding: 'utf8' })
  .filter((file) => /\.c?ts$/.test(file))
  .map((file) => read(path.join('lib', file)))
  .join('\n');
const statuses = [...read('lib/plan/problem.ts').matchAll(/^ +(\w+): (\d{3}),$/gm)];
const page = read('docs/codes.md');

it('docs/codes.md gives a cause and a fix for every code in the library, and for no other', () => {
  const given = new Set([
    ...statuses.map(([, code]) => code!),
    ...WAYS_TO_GIVE_A_CODE.flatMap((pattern) => captured(library, pattern)),
  ]);

  const documented = captured(page, /^\| `(\w+)` +(?:\| \d{3} +)?(?:\| [^|\s][^|]*){2}\|$/gm);

  expect(documented.toSorted()).toEqual([...given].toSorted());
});

it('docs/codes.md gives each problem its status', () => {
  const documented = [...page.matchAll(/^\| `(\w+)` +\| (\d{3}) /gm)];
  const byCode = (rows) => Object.fromEntries(rows.map(([, code, status]) => [code, status]));

  expect(byCode(documented)).toEqual(byCode(statuses));
});
