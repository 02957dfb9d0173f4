import * as library from 'nestjs-plannable';
import * as testing from 'nestjs-plannable/testing';
import ts from 'typescript';

const VALUES = [
  'DeadLetters',
  'Effect',
  'PlanContext',
  'PlanError',
  'PlanEvents',
  'Plannable',
  'PlannableModule',
  'Planner',
  'Source',
  'migrationSql',
  'outsideScope',
  'renderPlan',
  'when',
];

const TYPES = `
  Action Approval ApprovalRule Assumption Attempt AuthenticatedRequest BlockInput CallerId CallerOptions CapacityOptions
  Cause ChangeGroup ChangedRow CheckName Conflict DeadLetter Decision DeliveredGroup DeliveryOptions
  DeliveryState EffectGroup EffectKind EffectOptions Execution InlineOptions Isolation IsolationClass Issue
  IssueInput Json Limits Manifest ManifestRead OperationInput Plan PlanEventListener PlanEventMap
  PlanListing PlanStatus PlannableModuleAsyncOptions PlannableModuleOptions PlannableOptions Policy Problem
  ProblemCode ProviderEffect Quota RenderOptions Reply RetentionOptions Revision Severity Shown SourceOptions
  TriggerDeclaration Value Values`;

const TESTING_VALUES = [
  'LawViolation',
  'arbitraryFor',
  'assertAllOperationsVerified',
  'laws',
  'startEmbeddedDatabase',
  'verifyOperation',
];

const TESTING_TYPES = `
  ArbitraryForOptions Example HttpRequest LawName MethodRequest OperationRequest TestDatabase Verification VerifyOptions`;

describe.each([
  ['lib/index.ts', library, VALUES, TYPES],
  ['lib/testing/index.ts', testing, TESTING_VALUES, TESTING_TYPES],
])('%s', (file, entry, values, types) => {
  it('exports these values and no others', () => {
    expect(Object.keys(entry).toSorted()).toEqual(values);
  });

  it('exports these types and no others, each by name', () => {
    const { statements } = ts.createSourceFile('index.ts', ts.sys.readFile(file)!, ts.ScriptTarget.Latest);
    const names = statements.flatMap((statement) =>
      ts.isExportDeclaration(statement) && statement.exportClause && ts.isNamedExports(statement.exportClause)
        ? statement.exportClause.elements.map(({ name }) => name.text)
        : ['a statement that lists no names'],
    );
    expect(names.filter((name) => !values.includes(name)).toSorted()).toEqual(types.trim().split(/\s+/));
  });
});
