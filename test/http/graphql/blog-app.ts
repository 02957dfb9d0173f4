import { ApolloDriver } from '@nestjs/apollo';
import {
  ConflictException,
  ForbiddenException,
  Inject,
  Injectable,
  UnauthorizedException,
  UseGuards,
  ValidationPipe,
} from '@nestjs/common';
import {
  Args,
  Context,
  Field,
  GqlExecutionContext,
  GraphQLModule,
  InputType,
  Int,
  Mutation,
  ObjectType,
  Parent,
  Query,
  ResolveField,
  Resolver,
} from '@nestjs/graphql';
import { MinLength } from 'class-validator';
import DataLoader from 'dataloader';
import { GraphQLError } from 'graphql';
import { Effect, Plannable, when } from 'nestjs-plannable';
import { Column, DataSource, Entity, In, PrimaryColumn, PrimaryGeneratedColumn } from 'typeorm';
import { startApp, type AppSetup } from '../../support/app.js';

@ObjectType()
@Entity()
export class Author {
  @Field(() => String) @PrimaryColumn('text') name: string;
  @Field(() => Int) @Column('int', { default: 0 }) posts: number;
  @Column('boolean', { default: false }) editor: boolean;
}

@ObjectType()
@Entity()
export class Post {
  @Field(() => Int) @PrimaryGeneratedColumn() id: number;
  @Field(() => String) @Column('text', { unique: true }) title: string;
  @Column('text') authorName: string;
}

@InputType()
class PostInput {
  @Field(() => String) @MinLength(3) title: string;
}

/** What has run, in order. */
export const calls: string[] = [];
export const mails: string[] = [];
/** Runs at the end of `addPost`. */
export const hooks: { afterPost?: (db: DataSource) => unknown } = {};

@Injectable()
export class Mailer {
  @Effect({ type: 'mail', describe: (to) => ({ to }) })
  send(to: string) {
    mails.push(to);
    return Promise.resolve();
  }
}

/** Knows only GraphQL, as such an app's guard does. */
@Injectable()
export class SignedIn {
  canActivate(context) {
    const { req } = GqlExecutionContext.create(context).getContext();
    const id = req.headers.authorization?.replace('Bearer ', '');
    if (!id) throw new UnauthorizedException();
    req.user = { id };
    return true;
  }
}

@Injectable()
class EditorsOnly {
  constructor(@Inject(DataSource) private readonly db: DataSource) {}

  canActivate(context) {
    const { req } = GqlExecutionContext.create(context).getContext();
    return this.db.manager.existsBy(Author, { name: req.user.id, editor: true });
  }
}

const show = [Post, Author];
const id = () => Args('id', { type: () => Int });
const text = (name: string) => Args(name, { type: () => String });

@Resolver(() => Post)
@UseGuards(SignedIn)
export class PostsResolver {
  constructor(
    @Inject(DataSource) private readonly db: DataSource,
    @Inject(Mailer) private readonly mailer: Mailer,
  ) {}

  @Query(() => [Post])
  posts() {
    calls.push('posts');
    return this.db.manager.find(Post);
  }

  @ResolveField(() => Author)
  author(@Parent() post: Post, @Context() { authors }) {
    return authors.load(post.authorName);
  }

  @Mutation(() => Post)
  @Plannable({ show })
  async addPost(
    @Args('input', { type: () => PostInput }, new ValidationPipe({ expectedType: PostInput })) input,
    @Context() { req, authors },
  ) {
    calls.push('addPost');
    const author = await authors.load(req.user.id);
    author.posts += 1;
    await this.db.manager.save(author);
    const post = await this.db.manager.save(Post, { title: input.title, authorName: author.name });
    await this.mailer.send(author.name);
    await hooks.afterPost?.(this.db);
    return post;
  }

  @Plannable({ show, ttl: 60_000, isolation: 'snapshot', summary: () => 'Renames a post' })
  @Mutation(() => Post, { name: 'renamePost', nullable: true })
  async rename(@id() id: number, @text('title') title: string) {
    calls.push('renamePost');
    if (title === 'taken')
      throw new ConflictException({ code: 'title_taken', message: 'That title is taken.' });
    if (title === 'rude') throw new GraphQLError('Be kind.', { extensions: { code: 'RUDE_TITLE' } });
    if (title === 'broken') throw new Error('The press is broken.');
    if (title === 'secret') throw new ForbiddenException();
    await this.db.manager.update(Post, id, { title });
    return this.db.manager.findOneBy(Post, { id });
  }

  @Mutation(() => Boolean)
  @Plannable({ show })
  @UseGuards(EditorsOnly)
  async removePost(@id() id: number) {
    return (await this.db.manager.delete(Post, id)).affected === 1;
  }

  @Mutation(() => Boolean)
  @Plannable({
    show,
    approval: ({ changes }) => changes.some(({ rows }) => rows.some(({ after }) => after?.editor === true)),
  })
  async setEditor(@Args('editor', { type: () => Boolean }) editor: boolean, @Context() { req }) {
    await this.db.manager.update(Author, req.user.id, { editor });
    return editor;
  }

  /** Shows no values. */
  @Mutation(() => Boolean, { nullable: true })
  @Plannable({
    direct: false,
    isolation: { class: 'coordinated', locks: ({ body }) => [`mail:${(body as { to: string }).to}`] },
  })
  nudge(@text('to') to: string) {
    return this.mailer.send(to);
  }

  @Mutation(() => Boolean)
  @Plannable({
    authorize: (caller, { body }) => caller === (body as { name: string }).name,
    approval: when.moreRowsThan(1),
    direct: true,
  })
  async removePostsOf(@text('name') authorName: string) {
    await this.db.manager.delete(Post, { authorName });
    return true;
  }

  /** Counts wrong codes. */
  @Mutation(() => Boolean, { nullable: true })
  @Plannable()
  async redeem(@text('code') _code: string, @Context() { req }) {
    await this.db.manager.increment(Author, { name: req.user.id }, 'posts', 1);
    throw new GraphQLError('Wrong code.');
  }

  @Mutation(() => Boolean)
  async wipe() {
    calls.push('wipe');
    await this.db.manager.clear(Post);
    return true;
  }
}

const SCHEMA = `
  type Author { name: String!, posts: Int! }
  type Post { id: Int!, title: String!, author: Author! }
  input PostInput { title: String! }
  type Query { posts: [Post!]! }
  type Mutation {
    addPost(input: PostInput!): Post!
    renamePost(id: Int!, title: String!): Post
    removePost(id: Int!): Boolean!
    setEditor(editor: Boolean!): Boolean!
    nudge(to: String!): Boolean
    removePostsOf(name: String!): Boolean!
    redeem(code: String!): Boolean
    wipe: Boolean!
  }`;

export type Blog = Awaited<ReturnType<typeof startBlog>>;

export async function startBlog({
  schemaFirst = false,
  graphql = {},
  path = '/graphql',
  imports = [],
  ...setup
}: AppSetup & { schemaFirst?: boolean; graphql?; path?: string } = {}) {
  const authorsOf = (db: DataSource) =>
    new DataLoader(async (names: readonly string[]) => {
      const found = await db.manager.findBy(Author, { name: In(names) });
      return names.map((name) => found.find((author) => author.name === name));
    });
  const app = await startApp({
    entities: [Author, Post],
    providers: [PostsResolver, Mailer],
    imports: [
      ...imports,
      GraphQLModule.forRootAsync({
        driver: ApolloDriver,
        inject: [DataSource],
        useFactory: (db: DataSource) => ({
          ...(schemaFirst ? { typeDefs: SCHEMA } : { autoSchemaFile: true }),
          context: () => ({ authors: authorsOf(db) }),
          allowBatchedHttpRequests: true,
          includeStacktraceInErrorResponses: false,
          ...graphql,
        }),
      }),
    ],
    ...setup,
    options: { guards: [SignedIn], canApprove: ({ user }) => user.id === 'boss', ...setup.options },
  });
  const post =
    (to: string) =>
    (query: string, extra = {}, user = 'ada') =>
      app
        .as(user)
        .post(to)
        .send({ query, ...extra });
  return {
    ...app,
    direct: post(path),
    preview: post(`${path}/plan`),
    execute: (plan, user = 'ada') => app.as(user).post(plan.links.execute),
    rows: async () => ({
      authors: await app.dataSource.query('SELECT * FROM author ORDER BY name'),
      posts: await app.dataSource.query('SELECT * FROM post ORDER BY id'),
    }),
    async reset() {
      await app.dataSource.query(`
        TRUNCATE author, post RESTART IDENTITY;
        INSERT INTO author (name, posts) VALUES ('ada', 2), ('bob', 0), ('eve', 0);
        INSERT INTO post (title, "authorName") VALUES ('First', 'ada'), ('Second', 'ada')`);
      calls.length = mails.length = 0;
      delete hooks.afterPost;
    },
  };
}

export const add = (title: string) =>
  `addPost(input: { title: "${title}" }) { id title author { name posts } }`;
export const rename = (title: string) => `renamePost(id: 1, title: "${title}") { title }`;

export const blockers = (plan) =>
  plan.validation.filter((issue) => issue.blocks_execution).map(({ code, path }) => [code, path]);
