import type * as GraphQL from 'graphql';
import optionalPackages from '../../adapters/packages/optional-packages.cjs';

/** A request that the server has parsed and validated. */
export interface ParsedRequest {
  readonly schema: GraphQL.GraphQLSchema;
  readonly document: GraphQL.DocumentNode;
  /** The one that `operationName` selects. */
  readonly operation?: GraphQL.OperationDefinitionNode | undefined;
  readonly request: Readonly<{ variables?: Readonly<Record<string, unknown>> | undefined }>;
}

export interface MutationCall {
  /** Its alias, or else its name. */
  readonly key: string;
  readonly field: string;
  readonly args: Readonly<Record<string, unknown>>;
}

/**
 * The mutations that a request will run, in their order. Undefined if it selects no operation or has unfit variables,
 * which the server reports without running anything.
 */
export function mutationsIn({
  schema,
  document,
  operation,
  request,
}: ParsedRequest): MutationCall[] | undefined {
  if (!operation) return undefined;
  const root = schema.getMutationType();
  if (operation.operation !== graphql().OperationTypeNode.MUTATION || !root) return [];
  const definitions = operation.variableDefinitions ?? [];
  const values = graphql().getVariableValues(schema, definitions, request.variables ?? {});
  // graphql 17 gives them under another name, in the form that its own functions take.
  const coerced = (values as { variableValues?: typeof values.coerced }).variableValues ?? values.coerced;
  if (!coerced) return undefined;
  return [...rootFields(document, operation, coerced)]
    .filter(([, node]) => node.name.value !== '__typename')
    .map(([key, node]) => {
      const field = node.name.value;
      return { key, field, args: graphql().getArgumentValues(root.getFields()[field]!, node, coerced) };
    });
}

/** The arguments of the field that is being resolved, under the names that the schema gives them. */
export function argumentsOf(info: GraphQL.GraphQLResolveInfo): MutationCall['args'] {
  const field = info.parentType.getFields()[info.fieldName]!;
  return graphql().getArgumentValues(field, info.fieldNodes[0]!, info.variableValues);
}

/** Collects fields as the specification does: through fragments, without the skipped ones, and each key once. */
function rootFields(
  document: GraphQL.DocumentNode,
  operation: GraphQL.OperationDefinitionNode,
  variables: Readonly<Record<string, unknown>>,
): Map<string, GraphQL.FieldNode> {
  const { Kind, getDirectiveValues, GraphQLSkipDirective, GraphQLIncludeDirective } = graphql();
  const fields = new Map<string, GraphQL.FieldNode>();
  const unvisited = new Map(
    document.definitions.flatMap((node) =>
      node.kind === Kind.FRAGMENT_DEFINITION ? [[node.name.value, node] as const] : [],
    ),
  );
  const visit = ({ selections }: GraphQL.SelectionSetNode): void => {
    for (const node of selections) {
      if (getDirectiveValues(GraphQLSkipDirective, node, variables)?.if === true) continue;
      if (getDirectiveValues(GraphQLIncludeDirective, node, variables)?.if === false) continue;
      if (node.kind === Kind.INLINE_FRAGMENT) visit(node.selectionSet);
      else if (node.kind === Kind.FRAGMENT_SPREAD) {
        const fragment = unvisited.get(node.name.value);
        unvisited.delete(node.name.value);
        if (fragment) visit(fragment.selectionSet);
      } else {
        const key = (node.alias ?? node.name).value;
        if (!fields.has(key)) fields.set(key, node);
      }
    }
  };
  visit(operation.selectionSet);
  return fields;
}

let loaded: typeof GraphQL | undefined;

function graphql(): typeof GraphQL {
  return (loaded ??= optionalPackages.load('graphql') as typeof GraphQL);
}
