import { readdirSync, readFileSync } from 'node:fs';
import { laws } from 'nestjs-plannable/testing';
import path from 'node:path';
import { useWorkspace } from './sample-app/workspace.js';

const read = (file: string) => readFileSync(file, 'utf8');
const readme = read('README.md');

function blocks(language: string, page = readme): string[] {
  return [...page.matchAll(/^```(\w+)\n(.*?)^```$/gms)]
    .filter((match) => match[1] === language)
    .map((match) => match[2]!);
}

/** Matches the text as it stands, but for its layout, with anything in place of each gap. */
function withGaps(text: string, gap: string, filler: string): string {
  return text
    .split(gap)
    .map((part) =>
      part
        .trim()
        .replaceAll(/[$()*+.?[\\\]^{|}]/g, '\\$&')
        .replaceAll(/\s+/g, '\\s+'),
    )
    .join(filler);
}

describe('the README', () => {
  const workspace = useWorkspace();

  it('quotes only code that is in the sample app', () => {
    const sources = readdirSync('sample-app', { recursive: true, encoding: 'utf8' })
      .filter((file) => file.endsWith('.ts'))
      .map((file) => read(path.join('sample-app', file)));
    const isQuoted = (code: string) =>
      sources.some((source) => new RegExp(withGaps(code, '// ...', '.*?'), 's').test(source));

    expect(blocks('ts')[0]).toContain('@Plannable(');
    expect(blocks('ts').filter((code) => !isQuoted(code))).toEqual([]);
  });

  it('shows the plan and the execution that the sample app gives', async () => {
    const [previewLine, shownPlan, executeLine, shownExecution] = blocks('http')[0]!.trim().split('\n\n');
    const client = workspace.client();

    const [method, url, body] = previewLine!.split(' ');
    const plan = await client.expect<{ plan_id: string }>(200, method!, url!, JSON.parse(body!));
    const withId = (text: string) => text.replaceAll('plan_...', plan.plan_id);
    expect(plan).toMatchObject(JSON.parse(withId(shownPlan!)));

    await workspace.client('iris').expect(200, 'POST', withId('/plans/plan_.../approve'));
    const [executeMethod, executeUrl] = withId(executeLine!).split(' ');
    expect(await client.expect(200, executeMethod!, executeUrl!)).toMatchObject(JSON.parse(shownExecution!));
    await client.waitForDelivery(plan.plan_id);
  });

  it('names only npm scripts that exist', () => {
    const named = [...readme.matchAll(/npm (?:run |(?=test|start))([\w:]+)/g)].map(([, script]) => script);

    expect(named).toEqual(expect.arrayContaining(['demo', 'test']));
    expect(Object.keys(JSON.parse(read('package.json')).scripts)).toEqual(expect.arrayContaining(named));
  });

  it('links to every page of the docs', () => {
    const linked = [...readme.matchAll(/\]\(docs\/([\w.-]+)/g)].map(([, page]) => page);

    expect(linked).toEqual(expect.arrayContaining(readdirSync('docs')));
  });
});

describe('docs/testing.md', () => {
  const page = read('docs/testing.md');
  const source = read('test/sample-app/paired.test.ts');
  const tests = source.match(/^it\(.*?^\}\);\n/gms)!;

  it("shows the sample app's paired tests, each of under 25 lines, and no other code", () => {
    const [setup, ...shown] = blocks('ts', page);

    expect(source).toContain(setup);
    expect(shown).toEqual(tests);
    expect(tests.filter((test) => test.trim().split('\n').length >= 25)).toEqual([]);
  });

  it('lists every law, in order', () => {
    const section = page.split('## Laws')[1]!.split('\n## ')[0]!;

    expect([...section.matchAll(/^\| `(\w+)`/gm)].map(([, law]) => law)).toEqual(Object.keys(laws));
  });
});
