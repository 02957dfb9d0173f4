import type { GraphQLFieldResolver, GraphQLSchema } from 'graphql';
import { ReplayedDocument } from './replayed-document.js';

export type Resolver = GraphQLFieldResolver<unknown, object>;

/** graphql-tools puts a bound copy of each resolver in the schema. Nest's use no `this`, so this one can stay itself. */
export function keepIdentity(resolver: Resolver): void {
  Object.defineProperty(resolver, 'bind', { value: () => resolver, configurable: true });
}

/**
 * Keeps a resolver that a transform or a directive has put in a plannable mutation's place from running for real in a
 * preview. Nothing tells in advance whether it calls the decorated one, so it is run only inside the plan.
 * @param decorated What Nest has made of each plannable method, by field name.
 */
export function confineTransformedFields(
  schema: GraphQLSchema,
  decorated: ReadonlyMap<string, Resolver>,
): void {
  for (const [name, original] of decorated) {
    const field = schema.getMutationType()?.getFields()[name];
    const transformed = field?.resolve as Resolver | undefined;
    if (!transformed || transformed === original) continue;
    field!.resolve = (...args: Parameters<Resolver>) => {
      const [, , context, info] = args;
      const document = info.path.prev ? undefined : ReplayedDocument.of(context);
      if (!document) return transformed(...args);
      return document.resolveTransformed(
        info,
        () => original(...args),
        () => transformed(...args),
      );
    };
  }
}
