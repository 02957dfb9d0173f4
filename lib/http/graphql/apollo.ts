import type { GraphQLSchema } from 'graphql';
import type { Operation } from '../../lifecycle/operation.js';
import { rawRequest } from '../platform.js';
import { PendingReplay } from '../replay/pending-replay.js';
import { exchangeOf, type ContextFunction } from './context.js';
import type { ParsedRequest } from './document.js';
import type { GraphqlError } from './errors.js';
import { ReplayedDocument } from './replayed-document.js';
import { confineTransformedFields, type Resolver } from './transformed-schema.js';

/** The part of `GraphQLModule`'s options that is needed here, as Nest has completed them for its Apollo driver. */
export interface ApolloOptions {
  readonly path: string;
  readonly context: ContextFunction;
  readonly plugins?: readonly object[];
  readonly resolvers?: ResolverMap | readonly ResolverMap[];
}

export type ResolverMap = Readonly<{ Mutation?: Readonly<Record<string, Resolver>> }>;

type RequestContext = ParsedRequest & Readonly<{ contextValue: object; errors: readonly GraphqlError[] }>;

/** Tells a replayed document how far Apollo has come with it. Any other request gets no listener. */
const PLUGIN = {
  requestDidStart({ contextValue }: RequestContext): Promise<object | undefined> {
    const document = ReplayedDocument.in(contextValue);
    return Promise.resolve(
      document && {
        didResolveOperation: (parsed: RequestContext) => document.read(parsed),
        executionDidStart: () => document.willExecute(contextValue),
        didEncounterErrors: ({ errors }: RequestContext) => document.didRaise(errors),
      },
    );
  },
};

/**
 * Adds to a server's options what it needs in order to plan these mutations, which are given by field name.
 * @param decorated Gives what Nest has made of the app's resolver methods, once the schema has been built.
 */
export function withPlanning(
  options: ApolloOptions,
  mutations: ReadonlyMap<string, Operation>,
  decorated: () => ResolverMap,
): ApolloOptions {
  const overridden = new Set(
    [options.resolvers ?? []].flat().flatMap((map) => Object.keys(map.Mutation ?? {})),
  );
  const operations = new Map([...mutations].filter(([field]) => !overridden.has(field)));
  const serverWillStart = ({ schema }: Readonly<{ schema: GraphQLSchema }>): Promise<void> => {
    const resolvers = Object.entries(decorated().Mutation ?? {}).filter(([field]) => operations.has(field));
    return Promise.resolve(confineTransformedFields(schema, new Map(resolvers)));
  };
  const context: ContextFunction = (...args) => {
    const exchange = exchangeOf(args);
    const pending = exchange && PendingReplay.of(rawRequest(exchange[0]).socket);
    if (!pending) return options.context(...args);
    const document = (pending.dispatcher = new ReplayedDocument(pending, ...exchange, operations));
    return options.context(...args).then(
      (made) => document.attachTo({ __proto__: Object.getPrototypeOf(made) as unknown, ...made }),
      (error: GraphqlError) => {
        document.didRaise([{ extensions: error.extensions, originalError: error }]);
        throw error;
      },
    );
  };
  return { ...options, context, plugins: [{ ...PLUGIN, serverWillStart }, ...(options.plugins ?? [])] };
}
