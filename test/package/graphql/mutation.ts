// Previews and executes a mutation. It is built in the apps that have @nestjs/graphql.
import { deepEqual, equal } from 'node:assert/strict';
import { ApolloDriver } from '@nestjs/apollo';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Args, GraphQLModule, Mutation, Query, Resolver } from '@nestjs/graphql';
import { Plannable, type Execution, type Plan } from 'nestjs-plannable';
import { startEmbeddedDatabase } from 'nestjs-plannable/testing';
import { DataSource } from 'typeorm';
import { AppModule, Team } from './app.js';

@Resolver()
class TeamsResolver {
  constructor(private readonly dataSource: DataSource) {}

  @Query(() => Number)
  teams(): Promise<number> {
    return this.dataSource.manager.count(Team);
  }

  @Mutation(() => String)
  @Plannable({ operation: 'found_team', show: [Team] })
  async foundTeam(@Args('name') name: string): Promise<string> {
    return (await this.dataSource.manager.save(Team, { name })).name;
  }
}

async function main(): Promise<void> {
  const database = await startEmbeddedDatabase();

  @Module({
    imports: [
      AppModule.on(database.options),
      GraphQLModule.forRoot({ driver: ApolloDriver, autoSchemaFile: true }),
    ],
    providers: [TeamsResolver],
  })
  class GraphqlAppModule {}

  const app = await NestFactory.create(GraphqlAppModule, { logger: ['error', 'warn'] });
  await app.listen(0, '127.0.0.1');
  const post = async <Body>(path: string, query?: string): Promise<Body> => {
    const response = await fetch((await app.getUrl()) + path, {
      method: 'POST',
      headers: { authorization: 'ada', 'content-type': 'application/json' },
      body: query && JSON.stringify({ query }),
    });
    return (await response.json()) as Body;
  };

  const plan = await post<Plan>(
    '/graphql/plan',
    'mutation ($name: String = "Linkers") { foundTeam(name: $name) }',
  );
  equal(plan.status, 'ready', JSON.stringify(plan));
  deepEqual(await post('/graphql', '{ teams }'), { data: { teams: 0 } });
  const { result } = await post<Execution>(plan.links!.execute);
  deepEqual(result.body, { data: { foundTeam: 'Linkers' } });
  deepEqual(await post('/graphql', '{ teams }'), { data: { teams: 1 } });

  await app.close();
  await database.close();
  console.log('ok: plans a mutation');
}

// Node also exits when a promise can never settle, which must not count as a pass.
process.exitCode = 1;
void main().then(() => (process.exitCode = 0));
