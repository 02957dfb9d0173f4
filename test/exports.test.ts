import * as library from 'nestjs-plannable';
import ts from 'typescript';

const VALUES = [
  'Effect',
  'PlanContext',
  'PlanError',
  'Plannable',
  'PlannableModule',
  'Planner',
  'migrationSql',
  'outsideScope',
  'renderPlan',
];

const TYPES = `
  Action Assumption AuthenticatedRequest BlockInput CallerId CallerOptions Cause ChangeGroup ChangedRow Conflict
  DeliveredGroup DeliveryOptions DeliveryState EffectGroup EffectKind EffectOptions Execution IsolationClass Issue
  IssueInput Json Limits Manifest ManifestRead Plan PlanStatus PlannableModuleAsyncOptions PlannableModuleOptions
  PlannableOptions Problem ProblemCode RenderOptions Reply Revision Severity Shown TriggerDeclaration Value Values`;

it('exports these values and no others', () => {
  expect(Object.keys(library).toSorted()).toEqual(VALUES);
});

it('exports these types and no others, each by name', () => {
  const { statements } = ts.createSourceFile(
    'index.ts',
    ts.sys.readFile('lib/index.ts')!,
    ts.ScriptTarget.Latest,
  );
  const names = statements.flatMap((statement) =>
    ts.isExportDeclaration(statement) && statement.exportClause && ts.isNamedExports(statement.exportClause)
      ? statement.exportClause.elements.map(({ name }) => name.text)
      : ['a statement that lists no names'],
  );
  expect(names.filter((name) => !VALUES.includes(name)).toSorted()).toEqual(TYPES.trim().split(/\s+/));
});
